package storedtest

import (
	"slices"
	"testing"
)

func TestUntagged(t *testing.T) {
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
	want := []string{"storedtest.Inlined.Bare", "storedtest.nested.OnlyOptions"}
	if got := Untagged(root{}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
