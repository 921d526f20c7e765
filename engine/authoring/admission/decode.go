package admission

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// value checks that a value decodes into a Go type of the API, and keeps that type's rules.
func (c Checker) value(n document.Node, t reflect.Type) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, isText := n.Value.(string)
	if !n.Present() || c.Full() || isText && !c.isKnown(n.Value) {
		return
	}
	if want := schemas.OfGoType(t); !want.Accepts(document.TypeOf(n.Value)) {
		c.Errorf(n, "%s", want.Mismatch(n.Value))
		return
	}
	if reason := undecodable(n.Value, t); reason != "" {
		c.Errorf(n, "%s", reason)
	}
	switch t.Kind() {
	case reflect.Slice:
		for _, item := range n.Items() {
			c.value(item, t.Elem())
		}
	case reflect.Map:
		for _, key := range n.Keys() {
			c.value(n.Get(key), t.Elem())
		}
	case reflect.Struct:
		c.fields(n, t)
	default:
	}
	c.rules(n, t)
}

func (c Checker) fields(n document.Node, t reflect.Type) {
	want := schemas.OfGoType(t)
	if want.Properties == nil {
		return // it decodes itself
	}
	for _, key := range n.Keys() {
		if _, ok := want.Field(key); !ok && c.isKnown(key) {
			c.KeyErrorf(n.Get(key), "%s", want.UnknownField(key))
		}
	}
	c.knownFields(n, t)
}

func (c Checker) knownFields(n document.Node, t reflect.Type) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			c.knownFields(n, field.Type)
		case name != "status": // the server drops it
			c.value(n.Get(name), field.Type)
			c.unique(n.Get(name), listKeys(field))
		}
	}
}

// undecodable says why a scalar of the right JSON type is still no value of a Go type, or gives "".
func undecodable(value any, t reflect.Type) string {
	text, isText := value.(string)
	number, isInteger := value.(int64)
	switch {
	case t == reflect.TypeFor[resource.Quantity]() && isText:
		if !isQuantity(text) {
			return fmt.Sprintf("%.80q is not a quantity such as 500m, 2 or 1Gi", text)
		}
	case t == reflect.TypeFor[[]byte]():
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			return "is not base64; a Secret takes plain text in stringData"
		}
	case t == reflect.TypeFor[intstr.IntOrString]() && !isText && !isInteger:
		return "must be a whole number or a string"
	case t.Kind() == reflect.Int32 && number != int64(int32(number)):
		return "does not fit in 32 bits"
	}
	return ""
}

func isQuantity(text string) bool {
	if expr.QuantityOutOfRange(text) {
		return false // parsing it might never end
	}
	_, err := resource.ParseQuantity(strings.TrimSpace(text))
	return err == nil
}

// listKey is a field that, with others, tells the items of a list apart.
type listKey struct {
	name      string
	byDefault any
}

// listKeys gives the keys by which server-side apply merges a list. The Go tags name only the first.
func listKeys(field reflect.StructField) []listKey {
	first := field.Tag.Get("patchMergeKey")
	switch field.Type {
	case reflect.TypeFor[[]corev1.ContainerPort](), reflect.TypeFor[[]corev1.ServicePort]():
		return []listKey{{name: first}, {"protocol", "TCP"}}
	case reflect.TypeFor[[]corev1.TopologySpreadConstraint]():
		return []listKey{{name: first}, {name: "whenUnsatisfiable"}}
	}
	if first == "" {
		return nil
	}
	return []listKey{{name: first}}
}

// unique reports each item that has the keys of an earlier one. The same expression gives the same value.
func (c Checker) unique(list document.Node, keys []listKey) {
	if keys == nil {
		return
	}
	seen := map[string]bool{}
	for _, item := range list.Items() {
		first, identity := item.Get(keys[0].name), ""
		for _, key := range keys {
			value := item.Get(key.name).Value
			if value == nil {
				value = key.byDefault
			}
			identity += fmt.Sprintf("%#v ", value)
		}
		if first.Present() && seen[identity] {
			c.Errorf(first, "an earlier item has the same %s, %v", keys[0].name, first.Value)
		}
		seen[identity] = true
	}
}
