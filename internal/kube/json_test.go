package kube

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWholeNumbersKeepTheirDigits(t *testing.T) {
	got, err := Decode([]byte(`[9007199254740993, 1.5]`))
	if want := []any{int64(9007199254740993), 1.5}; err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, text := range []string{
		`{"metadata":{"name":"a<b>\u2028"},"spec":{"n":9007199254740993,"x":1.0,"e":1e3,"big":99999999999999999999,"l":[[],{},null,true]}}`,
		` {"spec" : [ 1 , -0 ] , "status" : { "a" : "\ud800" } } `, `{"a":1,"a":2}`, "\"\xff\"", `null`, `{"\u0061<":"<\u0041\/"}`, `1e999`, `{"a":}`, `[1,]`, `{} {}`, `{"spec":1`, ``,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := Decode(data)
		member := Object{Raw: data}.Member("spec")
		if err != nil {
			return
		}
		wantBytes, _ := json.Marshal(want)
		if gotBytes, err := Marshal(want); err != nil || !bytes.Equal(gotBytes, wantBytes) {
			t.Errorf("wrote %s (%v), want %s", gotBytes, err, wantBytes)
		}
		var spec json.RawMessage
		if before, after, err := Cut(data, &spec, "spec"); err == nil && after != nil {
			if joined, err := Decode(slices.Concat(before, spec, after)); err != nil || !cmp.Equal(joined, want) || !bytes.Equal(spec, member) {
				t.Errorf("cut around %s and joined, it is %v (%v), want %v", spec, joined, err, want)
			}
		}
		if split, err := Split(data); err == nil {
			if joined, err := Decode(split.Join()); err != nil || !cmp.Equal(joined, want) {
				t.Errorf("split and joined, it is %v (%v), want %v", joined, err, want)
			}
		}
		var members map[string]json.RawMessage
		if json.Unmarshal(data, &members) == nil && bytes.Count(data, []byte("spec")) == 1 && !bytes.Equal(member, members["spec"]) {
			t.Errorf("the member is %s, want %s", member, members["spec"])
		}
	})
}
