package events

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
)

// fill sets every field to something other than its zero value.
func fill(value reflect.Value) {
	if value.Type() == reflect.TypeFor[json.RawMessage]() {
		value.SetBytes([]byte(`{"n":9007199254740993}`))
		return
	}
	switch {
	case !value.CanSet():
	case value.CanInt():
		value.SetInt(7)
	case value.CanUint():
		value.SetUint(7)
	case value.Kind() == reflect.String:
		value.SetString("text")
	case value.Kind() == reflect.Bool:
		value.SetBool(true)
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem())
	case value.Kind() == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fill(value.Index(0))
	case value.Kind() == reflect.Map:
		element := reflect.New(value.Type().Elem()).Elem()
		fill(element)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(reflect.ValueOf("key"), element)
	case value.Kind() == reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i))
		}
	}
}

// Two embedded structs with one field name would silently lose both.
func TestEveryFieldOfEveryEventIsStored(t *testing.T) {
	for _, empty := range eventsByName {
		filled := reflect.New(reflect.TypeOf(empty)).Elem()
		fill(filled)
		event, _ := filled.Interface().(Event)
		want := Record{Format: Format, Facts: List{empty, event}}
		data, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		got, err := Decode(data)
		if err != nil || !reflect.DeepEqual(got.Facts[1], event) || TypeOf(got.Facts[0]) != TypeOf(empty) {
			t.Errorf("%s came back as %+v (%v) from %s", TypeOf(empty), got.Facts, err, data)
		}
	}
}

func TestEachTypeOfEventHasOneStoredName(t *testing.T) {
	for name, event := range eventsByName {
		if TypeOf(event) != name {
			t.Errorf("%T is stored as both %s and %s", event, name, TypeOf(event))
		}
	}
}

func TestWhatALaterReleaseWrote(t *testing.T) {
	if record, err := Decode([]byte(`{"format":1,"more":1,"facts":[{"type":"ReturnSeen","more":[]}]}`)); err != nil || len(record.Facts) != 1 {
		t.Errorf("unknown fields gave %+v, %v; want them ignored", record, err)
	}
	for text, name := range map[string]string{
		`{"format":3}`:                                 "format 3",
		`{"format":4,"facts":"another shape"}`:         "format 4",
		`{"format":1,"decisions":[{"type":"Dreamt"}]}`: `"Dreamt"`,
	} {
		if _, err := Decode([]byte(text)); !errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave %v, want it refused as newer, naming %s", text, err, name)
		}
	}
}

func TestWhatCouldNotBeReadBackIsNotWritten(t *testing.T) {
	type Suspended struct{ Ended }
	for _, event := range []Event{nil, &Ended{}, Suspended{}} {
		record := Record{Format: Format, Decisions: List{Ended{}, event}}
		if data, err := Encode(record); err == nil || data != nil {
			t.Errorf("%T was encoded as %s (%v)", event, data, err)
		}
		if data, err := json.Marshal(record); err == nil {
			t.Errorf("%T was marshalled as %s", event, data)
		}
	}
}

func TestDamageIsNotBlamedOnALaterRelease(t *testing.T) {
	for text, want := range map[string]string{
		`{"format":1,"facts":[null]}`:      "an event has no type",
		`{"format":1,"facts":[{"run":1}]}`: "an event has no type",
		`{"id":"a","position":1}`:          "no format number",
	} {
		record, err := Decode([]byte(text))
		if err == nil || errors.Is(err, ErrNewerFormat) || !strings.Contains(err.Error(), want) || !reflect.ValueOf(record).IsZero() {
			t.Errorf("%s gave %+v and %v, want no record and %q", text, record, err, want)
		}
	}
}

// These name subjects and label objects, so they can never change.
func TestIdentitiesAreFixed(t *testing.T) {
	instance := Instance{Ref: Ref{Target: Local, Group: "example.com", Kind: "App", Namespace: "default", Name: "web"}, UID: "a", Workflow: "app"}
	want := HistoryID{Namespace: "default", Key: "26ffd55cd03fde250a7f21ae5e8be534", Incarnation: "33e214ff-9077-584a-968b-ceb128d942eb"}
	if got := instance.History(); got != want || got.Key.Bucket() != 0x26 {
		t.Errorf("the history is %+v in bucket %d, want %+v", got, got.Key.Bucket(), want)
	}
}
