package model

import (
	"bytes"
	"encoding/json"
	"testing"
)

func TestATreeIsWrittenAsTheStandardLibraryDoes(t *testing.T) {
	tree := map[string]any{
		"texts":   []any{"", "plain", `"\`, "<a&b>", "é\n\u2028", "\x7f"},
		"numbers": []any{int64(-3), 1.5, 1e21},
		"empty":   []any{nil, []any{}, []any(nil), map[string]any{}, map[string]any(nil)},
		`v:"x"`:   fieldSet{"f:b": leaf, "f:a": fieldSet{"f:c": leaf}},
		"true":    true,
	}
	want, err := json.Marshal(tree)
	if err != nil {
		t.Fatal(err)
	}
	if got := marshal(tree); !bytes.Equal(got, want) {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
