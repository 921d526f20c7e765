package storedtest

import (
	"reflect"
	"strings"
)

// Untagged lists the fields, at any depth of the values' types, that JSON would store under their Go names.
func Untagged(values ...any) []string {
	var untagged []string
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(t reflect.Type) {
		switch kind := t.Kind(); {
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map:
			visit(t.Elem())
		case kind == reflect.Struct && !seen[t]:
			seen[t] = true
			for field := range t.Fields() {
				name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				if name == "-" || !field.IsExported() && !field.Anonymous {
					continue
				}
				inlined := field.Anonymous && field.Type.Kind() == reflect.Struct
				if name == "" && !inlined {
					untagged = append(untagged, t.String()+"."+field.Name)
				}
				visit(field.Type)
			}
		}
	}
	for _, value := range values {
		visit(reflect.TypeOf(value))
	}
	return untagged
}
