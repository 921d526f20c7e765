package servertest

import (
	"strings"

	"github.com/reckon-dev/reckon/projections/story"
)

// WantTold holds that so many lines of `reckon history` have a text.
func (o Object) WantTold(text string, count int) {
	o.rig.t.Helper()
	lines, err := story.History(o.History().Records)
	o.rig.must(err)
	var told strings.Builder
	for _, line := range story.Concise(lines) {
		told.WriteString(line.Text + "\n")
	}
	if got := strings.Count(told.String(), text); got != count {
		o.rig.t.Errorf("the history of %s has %q %d times, want %d:\n%s", o.Name, text, got, count, &told)
	}
}
