package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/history"
)

// InFile gives the histories of an export that a query allows, oldest first. A query with no name allows any.
func InFile(file *history.File, query Query) ([]*history.History, error) {
	chosen := slices.DeleteFunc(slices.Clone(file.Histories), func(h *history.History) bool { return !query.allows(h.State.Instance) })
	if len(chosen) == 0 && len(file.Histories) > 0 {
		return nil, fmt.Errorf("no history in %s matches; it has:\n%s", file.Name, listHistories(file.Histories))
	}
	slices.SortStableFunc(chosen, func(a, b *history.History) int { return a.State.Created.Compare(b.State.Created) })
	return chosen, nil
}

// OneNameInFile is [InFile] for a query that must mean one name. A file of one name needs none in the query.
func OneNameInFile(file *history.File, query Query) ([]*history.History, error) {
	chosen, err := InFile(file, query)
	switch {
	case err != nil:
		return nil, err
	case len(chosen) == 0:
		return nil, fmt.Errorf("%s has no histories", file.Name)
	case slices.ContainsFunc(chosen, func(h *history.History) bool { return h.State.Instance.Ref != chosen[0].State.Instance.Ref }):
		return nil, fmt.Errorf("%s has several instances; which is meant?\n%s", file.Name, listHistories(chosen))
	}
	return chosen, nil
}

func (q Query) allows(instance events.Instance) bool {
	named := q.Name == "" || instance.Name == q.Name && definition{kind: instance.KubeName(instance.Version).Kind}.called(q.Kind)
	inNamespace := q.Namespace == "" || instance.Namespace == "" || instance.Namespace == q.Namespace
	return named && inNamespace && strings.HasPrefix(instance.UID, q.UID) && (q.Workflow == "" || instance.Workflow == q.Workflow)
}

func listHistories(histories []*history.History) string {
	const shown = 20
	var lines []string
	for _, h := range histories[:min(len(histories), shown)] {
		instance := h.State.Instance
		line := "  " + instance.String()
		if instance.Namespace != "" {
			line += " -n " + instance.Namespace
		}
		lines = append(lines, line+" --uid "+instance.UID)
	}
	if len(histories) > shown {
		lines = append(lines, fmt.Sprintf("  and %d more", len(histories)-shown))
	}
	return strings.Join(lines, "\n")
}
