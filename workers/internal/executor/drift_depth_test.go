package executor

import "testing"

// The schema of a real CRD is some thirty levels deep. This test does not end if a level doubles the work.
func TestDeepValuesAreComparedOnce(t *testing.T) {
	nested := func(leaf string) any {
		var value any = leaf
		for range 80 {
			value = map[string]any{"properties": value}
		}
		return value
	}
	if !equalButIgnored(nested("a"), nested("a"), nil) || equalButIgnored(nested("a"), nested("b"), nil) {
		t.Error("the deepest value does not decide")
	}
}
