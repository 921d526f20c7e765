package schema

import (
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func FuzzShortSchema(f *testing.F) {
	f.Add(`string | required=true default="a \"b\"" enum="a,b" pattern="\d"`, `[]T | listType=map listMapKey=a`)
	f.Add(`map[string][]float | default={"a": [1]}`, `T | minimum=1`)
	f.Add(`integer | default=2 minimum=1`, `U`)
	f.Fuzz(func(t *testing.T, custom, field string) {
		var r document.Report
		types := document.Node{Value: map[string]any{"T": custom, "U": map[string]any{"a": custom}}}
		anyRule := func(string) error { return nil }
		schema := NewExpander(&r, types, anyRule).Object(document.Node{Value: map[string]any{"field": field}})
		if r.ErrorCount() > 0 || schema.Default == nil {
			return
		}
		value := runtime.DeepCopyJSONValue(schema.Default)
		schema.FillDefaults(value)
		schema.Validate(&r, document.Node{Value: value})
		if r.ErrorCount() > 0 {
			t.Fatalf("the defaults break their own schema: %v", r.Problems())
		}
	})
}
