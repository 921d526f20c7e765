package events_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// A field with no name in its tag is stored under its Go name, and renaming it would lose what was stored.
func TestEveryStoredFieldIsNamedByItsTag(t *testing.T) {
	// A snapshot is a state as JSON, with its inventory as a list of entries.
	stored := []any{events.Record{}, events.Observation{}, events.Cursor{}, events.HistoryID{}, engine.State{}, engine.Entry{}}
	for _, event := range events.EventsByName {
		stored = append(stored, event)
	}
	for _, field := range untaggedFields(stored...) {
		t.Errorf("%s is stored, so it needs a name in a json tag", field)
	}
}

func TestWhatCountsAsUntagged(t *testing.T) {
	type Inlined struct{ Bare int }
	type nested struct {
		Inlined
		OnlyOptions int `json:",omitempty"`
	}
	type root struct {
		Tagged  map[string][]*nested `json:"tagged"`
		Skipped struct{ Bare int }   `json:"-"`
		Next    *root                `json:"next"`
	}
	want := []string{"events_test.Inlined.Bare", "events_test.nested.OnlyOptions"}
	if got := untaggedFields(root{}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// untaggedFields lists the fields, at any depth of the values' types, that JSON would store under their Go names.
func untaggedFields(values ...any) []string {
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
