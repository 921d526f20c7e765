package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/projections/history"
)

// inFile gives the histories of an export that a query allows, oldest first. A query with no name allows any.
func inFile(file *history.File, query Query) ([]*history.History, error) {
	chosen := slices.DeleteFunc(slices.Clone(file.Histories), func(h *history.History) bool { return !query.allows(h.State.Instance) })
	if len(chosen) == 0 && len(file.Histories) > 0 {
		return nil, fmt.Errorf("no history in %s matches; it has:\n%s", file.Name, listHistories(file.Histories))
	}
	if len(chosen) == 0 && len(file.Rollouts) > 0 && query != (Query{}) {
		return nil, fmt.Errorf("%s has no instance's history; it has that of workflow/%s", file.Name, file.Rollouts[0].Workflow().Name)
	}
	slices.SortStableFunc(chosen, func(a, b *history.History) int { return a.State.Created.Compare(b.State.Created) })
	return chosen, nil
}

// OneNameInFile is inFile for a query that must mean one name. A file of one name needs none in the query.
func OneNameInFile(file *history.File, query Query) ([]*history.History, error) {
	chosen, err := inFile(file, query)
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
	named := q.Name == "" || instance.Name == q.Name && definition{kind: kubenames.Of(instance.Ref, instance.Version).Kind}.called(q.Kind)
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

// MeansWorkflowIn is [Installation.MeansWorkflow] for an export. With no name it holds if the file has no instance.
func (q Query) MeansWorkflowIn(file *history.File) bool {
	if q.Name == "" {
		return len(file.Histories) == 0 && len(file.Rollouts) > 0
	}
	return NamesWorkflows(q.Kind) && !slices.ContainsFunc(file.Histories, func(h *history.History) bool { return q.allows(h.State.Instance) })
}

// NarrowFile drops the histories that a query does not allow.
func NarrowFile(file *history.File, query Query) (err error) {
	if query != (Query{}) && query.MeansWorkflowIn(file) {
		workflows, err := WorkflowsInFile(file, query)
		file.Histories, file.Rollouts = nil, nil
		for _, found := range workflows {
			file.Rollouts = append(file.Rollouts, found.History)
		}
		return err
	}
	file.Histories, err = inFile(file, query)
	if query != (Query{}) {
		file.Rollouts = nil
	}
	return err
}
