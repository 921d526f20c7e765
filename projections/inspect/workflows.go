package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// workflowObject is a Workflow as the cluster has it, or as it was last observed. The zero value is none.
type workflowObject struct {
	kube.Object
	status struct {
		rollout.Status
		Conditions []projections.Condition `json:"conditions"`
		Revision   string                  `json:"revision"`
	}
}

func readWorkflow(object kube.Object) workflowObject {
	w := workflowObject{Object: object}
	if object.Exists() {
		_ = json.Unmarshal(object.Member("status"), &w.status) // a field of the wrong type is passed over
	}
	return w
}

// condition is the zero value unless it is about the present spec.
func (w workflowObject) condition(name projections.State) projections.Condition {
	condition := projections.Status{Conditions: w.status.Conditions}.Condition(name)
	if condition.ObservedGeneration != w.Generation {
		return projections.Condition{}
	}
	return condition
}

// FoundWorkflow is one Workflow. It has a rollout history, an object, or both.
type FoundWorkflow struct {
	// Workflow has the name and the UID.
	Workflow events.Instance
	// History is nil without NATS, and until a worker has accepted a revision.
	History *history.Rollout

	object workflowObject
	// gone means that it is known to have been deleted.
	gone bool
}

// NamesWorkflows reports whether a kind, as typed, is Reckon's own Workflow.
func NamesWorkflows(kind string) bool { return definition{kind: kubenames.WorkflowKind}.called(kind) }

// MeansWorkflow reports whether a query is for a Workflow, and not for an instance. A managed kind may be called Workflow too.
func (in *Installation) MeansWorkflow(ctx context.Context, query Query) (bool, error) {
	if !NamesWorkflows(query.Kind) {
		return false, nil
	}
	namesakes := kindsOf(in.definitions, func(d definition) bool { return d.called(query.Kind) && !sameKind(d.kind, kubenames.WorkflowKind) })
	if len(namesakes) == 0 {
		return true, nil
	}
	if !in.workflows[query.Name].Exists() {
		return false, nil
	}
	if _, err := in.Find(ctx, query); errors.Is(err, errNotFound) {
		return true, nil
	}
	return false, ambiguous(fmt.Sprintf("%s/%s names both a Workflow and an instance; which is meant?", query.Kind, query.Name),
		[]string{kindName(kubenames.WorkflowKind) + "/" + query.Name, kindName(namesakes[0]) + "/" + query.Name})
}

// FindWorkflows returns those that have had a query's name, oldest first, so that the live one is last. There is at least one.
func (in *Installation) FindWorkflows(ctx context.Context, query Query) ([]FoundWorkflow, error) {
	if query.Workflow != "" && query.Workflow != query.Name {
		return nil, fmt.Errorf("--workflow picks among those of one instance; leave it out with workflow/%s", query.Name)
	}
	live, isCertain, err := in.liveWorkflow(ctx, query.Name)
	if err != nil {
		return nil, err
	}
	var histories []*history.Rollout
	if in.Store != nil {
		histories, err = in.Reader().Rollouts(ctx, query.Name)
	}
	// A NATS user may be allowed only some namespaces' histories.
	if err != nil && (!live.Exists() || !errors.Is(err, store.ErrNotPermitted)) {
		return nil, err
	}
	var all []FoundWorkflow
	present := FoundWorkflow{Workflow: history.WorkflowOf(query.Name, live.UID), object: live}
	for _, h := range histories {
		if h.ID.Incarnation == live.UID {
			present.History = h
		} else {
			all = append(all, FoundWorkflow{Workflow: history.WorkflowOf(query.Name, h.ID.Incarnation), History: h, gone: isCertain})
		}
	}
	if live.Exists() {
		all = append(all, present)
	}
	if len(all) == 0 {
		return nil, in.unknownWorkflow(query.Name)
	}
	return withUID(all, query)
}

// FindWorkflow returns the one that a query means: the live one, or else the newest.
func (in *Installation) FindWorkflow(ctx context.Context, query Query) (FoundWorkflow, error) {
	all, err := in.FindWorkflows(ctx, query)
	if err != nil {
		return FoundWorkflow{}, err
	}
	return all[len(all)-1], nil
}

// RolloutHistories returns those of the Workflows that a query allows, oldest first. There is at least one.
func (in *Installation) RolloutHistories(ctx context.Context, query Query) ([]*history.Rollout, error) {
	if err := in.NeedStore("this command"); err != nil {
		return nil, err
	}
	all, err := in.FindWorkflows(ctx, query)
	var histories []*history.Rollout
	for _, found := range all {
		if found.History != nil {
			histories = append(histories, found.History)
		}
	}
	if err == nil && len(histories) == 0 {
		err = NoRolloutHistory(query.Name)
	}
	return histories, err
}

// NoRolloutHistory is the error about a Workflow that has none.
func NoRolloutHistory(workflow string) error {
	return fmt.Errorf("%s has no history yet: no worker has accepted a revision of it", events.WorkflowRef(workflow))
}

// liveWorkflow also says whether it is certain that there is no other of the name.
func (in *Installation) liveWorkflow(ctx context.Context, name string) (live workflowObject, isCertain bool, err error) {
	if in.Cluster == nil || !in.unlisted {
		return in.workflows[name], in.Cluster != nil || len(in.workflows) > 0, nil
	}
	object, err := in.Cluster.Get(ctx, kube.Name{Kind: kubenames.WorkflowKind, Name: name})
	switch {
	case apierrors.IsForbidden(err) && in.Store != nil && !in.NeedCluster:
		return in.workflows[name], len(in.workflows) > 0, nil
	case err != nil && !kube.Absent(err):
		return live, false, fmt.Errorf("reading %s: %w", events.WorkflowRef(name), err)
	}
	return readWorkflow(object), true, nil
}

// Workflows lists the names of those that exist.
func (in *Installation) Workflows() []string { return slices.Sorted(maps.Keys(in.workflows)) }

func (in *Installation) unknownWorkflow(name string) error {
	const shown = 20
	err := fmt.Errorf("%s %w", events.WorkflowRef(name), errNotFound)
	if len(in.workflows) == 0 || len(in.workflows) > shown {
		return err
	}
	return fmt.Errorf("%w; the Workflows are %s", err, strings.Join(in.Workflows(), ", "))
}

// withUID applies --uid.
func withUID(all []FoundWorkflow, query Query) ([]FoundWorkflow, error) {
	var matching []FoundWorkflow
	var uids []string
	for _, found := range all {
		uids = append(uids, found.Workflow.UID)
		if strings.HasPrefix(found.Workflow.UID, strings.ToLower(query.UID)) {
			matching = append(matching, found)
		}
	}
	switch ref := all[0].Workflow.Ref; {
	case len(matching) == 0:
		return nil, fmt.Errorf("%s with UID %q was %w; these are known:\n  %s", ref, query.UID, errNotFound, strings.Join(uids, "\n  "))
	case len(matching) > 1 && query.UID != "":
		return nil, ambiguous(fmt.Sprintf("several UIDs of %s start with %q; which is meant?", ref, query.UID), uids)
	}
	return matching, nil
}

// WorkflowsInFile gives the Workflows of an export that a query allows. A query with no name allows any.
func WorkflowsInFile(file *history.File, query Query) ([]FoundWorkflow, error) {
	var all []FoundWorkflow
	var names []string
	for _, h := range file.Rollouts {
		workflow := h.Workflow()
		names = append(names, "workflow/"+workflow.Name)
		if query.Name == "" || query.Name == workflow.Name {
			all = append(all, FoundWorkflow{Workflow: workflow, History: h})
		}
	}
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s has no Workflow's history; `reckon export workflow/%s` writes one", file.Name, query.Name)
	case len(all) == 0:
		return nil, fmt.Errorf("no history in %s matches; it has:\n  %s", file.Name, strings.Join(names, "\n  "))
	case slices.ContainsFunc(all, func(found FoundWorkflow) bool { return found.Workflow.Name != all[0].Workflow.Name }):
		return nil, ambiguous(file.Name+" has several Workflows; which is meant?", names)
	}
	return withUID(all, query)
}

// FollowWorkflow calls each with a Workflow as it is, and again whenever its object or its history changes,
// until each is done. The history changes in place, and gains no records.
func (in *Installation) FollowWorkflow(ctx context.Context, found FoundWorkflow, each func(FoundWorkflow) (done bool, err error)) error {
	feeds, feeding := newFeeds(ctx)
	name, uid := found.Workflow.Name, found.Workflow.UID
	hasStatus, reachable := in.Cluster != nil && found.object.Exists(), true
	if known := found.object.Object; known.Exists() {
		feeds.group.Go(func() error {
			return in.watchWorkflow(feeding, known, func(object kube.Object) {
				feeds.send(func() { found.object, found.gone = readWorkflow(object), !object.Exists() })
			})
		})
	}
	if in.Store != nil {
		reader, followed := in.Reader(), found.History
		if followed == nil {
			followed = &history.Rollout{}
		}
		after, isOptional := followed.Head, found.object.Exists()
		in.followHistory(feeding, feeds, hasStatus, func(is bool) { reachable = is }, func() error {
			err := reader.Follow(feeding, history.RolloutFilter(name), after, func(stored events.Stored) error {
				if stored.History.Incarnation == uid {
					feeds.send(func() {
						followed.Fold(stored)
						found.History = followed
					})
				}
				return nil
			})
			if isOptional && errors.Is(err, store.ErrNotPermitted) {
				return nil
			}
			return err
		})
	}
	return feeds.run(ctx, func() (bool, error) {
		shown := found
		if !reachable {
			shown.History = nil
		}
		return each(shown)
	})
}

// watchWorkflow gives each version of a Workflow from the known one on, and the zero Object when it is gone.
func (in *Installation) watchWorkflow(ctx context.Context, known kube.Object, each func(kube.Object)) error {
	name, uid := known.Name, known.UID
	if in.Cluster != nil {
		err := watchObject(ctx, in.Cluster, kube.Name{Kind: kubenames.WorkflowKind, Name: name}, uid, each)
		if !refused(err) || in.Store == nil {
			return err
		}
	}
	selection := store.Selection{Objects: []events.Ref{events.WorkflowRef(name)}, Follow: true}
	newest := known.Version()
	return in.Store.Observations(ctx, selection, func(observation events.Observation) error {
		if observation.Role != events.RoleShared || observation.UID != uid || observation.ResourceVersion < newest {
			return nil
		}
		newest = observation.ResourceVersion
		var object kube.Object
		if observation.Change == events.Seen {
			object, _ = kube.Parse(observation.Object) // the bridge stored it as it was read
		}
		each(object)
		return nil
	})
}

// keepUp keeps the installation's copy of a Workflow up to date. A report on an instance is only poorer if that fails.
func (in *Installation) keepUp(ctx context.Context, feeds *feeds, name string) {
	known := in.workflows[name]
	if !known.Exists() {
		return
	}
	feeds.group.Go(func() error {
		_ = in.watchWorkflow(ctx, known.Object, func(object kube.Object) {
			feeds.send(func() { in.workflows[name] = readWorkflow(object) })
		})
		return nil
	})
}
