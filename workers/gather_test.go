package workers

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A field that led from a gatherer to a Worker or a whole port would let gathering write, and still compile.
func TestAGathererCanReachNoPortThatWrites(t *testing.T) {
	writes := []string{"Append", "TrimBelow", "PutRevision", "Create", "Apply", "Patch", "Delete", "Execute"}
	seen := map[reflect.Type]bool{}
	var visit func(path string, typ reflect.Type)
	visit = func(path string, typ reflect.Type) {
		if seen[typ] {
			return
		}
		seen[typ] = true
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(path, typ.Elem())
		case reflect.Func:
			for i := range typ.NumOut() {
				visit(path+"()", typ.Out(i))
			}
		case reflect.Interface:
			for i := range typ.NumMethod() {
				method := typ.Method(i)
				if slices.Contains(writes, method.Name) {
					t.Errorf("%s has %s", path, method.Name)
				}
				visit(path+"."+method.Name, method.Type)
			}
		case reflect.Struct:
			if strings.Contains(typ.PkgPath(), "reckon/workers") {
				for i := range typ.NumField() {
					visit(path+"."+typ.Field(i).Name, typ.Field(i).Type)
				}
			}
		}
	}
	visit("gatherer", reflect.TypeFor[gatherer]())
	if !seen[reflect.TypeFor[clusterReader]()] {
		t.Error("the search did not reach the ports")
	}
}
