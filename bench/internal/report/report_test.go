package report

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
)

func TestVerdicts(t *testing.T) {
	for _, test := range []struct {
		value    float64
		relation Relation
		want     Verdict
	}{
		{1, AtLeast, Met}, {0.999, AtLeast, Missed}, {1, AtMost, Met}, {1.001, AtMost, Missed},
		{0.999, Under, Met}, {1, Under, Missed}, {math.NaN(), AtMost, Unmeasured}, {math.Inf(1), AtLeast, Unmeasured},
		{2, Unbounded, NoTarget}, {math.NaN(), Unbounded, Unmeasured},
	} {
		var section Section
		if section.Judge("it", test.value, test.relation, 1, ""); section.Checks[0].Verdict != test.want {
			t.Errorf("%v %s 1: %s, want %s", test.value, test.relation, section.Checks[0].Verdict, test.want)
		}
		if _, err := json.Marshal(section); err != nil {
			t.Error(err)
		}
	}
}

func TestText(t *testing.T) {
	section := Section{Measure: "speed", Title: "two of them"}
	for _, sample := range []float64{1234.4, 9, 20.04} {
		section.Add("a second", "one", sample)
	}
	section.Add("MB", "other", 0.5)
	section.Judge("ratio", 0.8, AtLeast, 0.9, "noisy")
	section.Notef("%d stood in", 1)
	var text strings.Builder
	if err := section.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	const want = `
== speed: two of them

           one              other
a second   20 (9 to 1234)   -
MB         -                0.5

MISSED   ratio   0.8   target: at least 0.9   noisy
Note: 1 stood in
`
	if text.String() != want {
		t.Errorf("got%s\nwant%s", text.String(), want)
	}
}
