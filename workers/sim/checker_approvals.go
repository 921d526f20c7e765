package sim

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// question is what a step has asked people.
type question struct {
	text string
	// objects are all that it is about, of which a long text names only the first few.
	objects []events.Ref
}

var (
	namedObject = regexp.MustCompile(`[A-Z]\w*/[\w.-]*\w`)
	unnamedRest = regexp.MustCompile(`and so for \d+ more objects`)
)

// noteApproval takes an approval to cover what its question said, as a person would read it, and no more.
func (c *checker) noteApproval(l *life, step events.StepID) {
	ledger := c.ledgers.of(l.instance.Incarnation())
	if ledger.approvals > l.approvals {
		c.fail(dataIsKept, "%d steps of %s were taken as approved, although people gave %d approvals", ledger.approvals, l.key, l.approvals)
	}
	asked := ledger.approved[step]
	var deleted, replaced []string
	for clause := range strings.SplitSeq(asked.text, "; ") {
		named := namedObject.FindAllString(clause, -1)
		switch {
		case strings.Contains(clause, "would be deleted"):
			deleted = append(deleted, named...)
		case strings.Contains(clause, "new, empty") && named != nil:
			replaced = append(replaced, named[0])
		case unnamedRest.MatchString(clause):
			for _, object := range asked.objects {
				if name := object.Kind + "/" + object.Name; !slices.Contains(namedObject.FindAllString(asked.text, -1), name) {
					deleted = append(deleted, name)
				}
			}
		}
	}
	for _, w := range c.works {
		if name := w.key.Kind + "/" + w.key.Name; w.life.key == l.key {
			w.approved = w.approved || slices.Contains(deleted, name)
			w.replaceable = w.replaceable || slices.Contains(replaced, name)
		}
	}
}
