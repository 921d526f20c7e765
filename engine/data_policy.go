package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// deletionPolicies says what may be done to each object of an inventory. It lasts until the inventory changes.
type deletionPolicies struct {
	state *State
	// revisions are those whose `deletion` fields count, the newest first.
	revisions []*workflow.Revision
	// takenAlong maps an object to the most protected of those that would be deleted with it. It is made when first needed.
	takenAlong map[events.Ref]*Entry
}

func (t *Turn) deletionPolicies() *deletionPolicies { return newDeletionPolicies(t.State, t.revision) }

// newDeletionPolicies reads the state's revisions. Any given as newer take precedence.
func newDeletionPolicies(state *State, revisions Revisions, newer ...*workflow.Revision) *deletionPolicies {
	p := &deletionPolicies{state: state, revisions: newer}
	for _, inputs := range [...]*events.Inputs{state.Desired, state.Attempted, state.Succeeded} {
		if inputs == nil {
			continue
		}
		if revision := revisions(inputs.Revision); revision != nil {
			p.revisions = append(p.revisions, revision)
		}
	}
	return p
}

// declared gives the resource's `deletion` in the newest revision that has the resource.
func (p *deletionPolicies) declared(id string, ref events.Ref) workflow.Deletion {
	for _, revision := range p.revisions {
		if resource := revision.Resource(id); resource != nil && resource.MayMake(ref.Kind) {
			return resource.Deletion
		}
	}
	return ""
}

// retainsResource reports whether the newest revision that has a resource retains it.
func (p *deletionPolicies) retainsResource(id string) bool {
	return p.declared(id, events.Ref{}) == workflow.DeletionRetain
}

// own is an object's policy, leaving aside what would be deleted with it. A revision counts even before a run has applied it.
// The exception is Retain on an object that still has an owner reference, since the garbage collector would delete it anyway.
func (p *deletionPolicies) own(entry *Entry) workflow.Deletion {
	declared := p.declared(entry.Resource, entry.Object)
	switch {
	case entry.hookRuns():
	case entry.Retain || entry.KeptFor != "" || declared == workflow.DeletionRetain && !entry.Owned:
		return workflow.DeletionRetain
	case declared == workflow.DeletionConfirm || declared != workflow.DeletionDelete && entry.holdsData():
		return workflow.DeletionConfirm
	}
	return workflow.DeletionDelete
}

// of is the stricter of an object's own policy and those of the objects that would go with it.
// Where another object decides it, that one is returned too.
func (p *deletionPolicies) of(entry *Entry) (workflow.Deletion, *Entry) {
	if p.takenAlong == nil {
		p.takenAlong = map[events.Ref]*Entry{}
		for inner := range p.state.Objects.All() {
			if p.own(inner) != workflow.DeletionDelete && inner.mayExist() && !inner.Deleting {
				p.protectAround(inner, inner)
			}
		}
	}
	own := p.own(entry)
	if inner := p.takenAlong[entry.Object]; inner != nil && strictness[p.own(inner)] > strictness[own] {
		return p.own(inner), inner
	}
	return own, nil
}

var strictness = map[workflow.Deletion]int{workflow.DeletionConfirm: 1, workflow.DeletionRetain: 2}

// protectAround records a protected object under every object whose deletion would take the entry along, however indirectly.
func (p *deletionPolicies) protectAround(protected, entry *Entry) {
	for _, outer := range p.state.takenAlongBy(entry) {
		if known := p.takenAlong[outer]; known == nil || strictness[p.own(protected)] > strictness[p.own(known)] {
			p.takenAlong[outer] = protected
			p.protectAround(protected, p.state.Objects.Get(outer))
		}
	}
}

// guards reports whether an object holds data that only a person may give up.
func (p *deletionPolicies) guards(entry *Entry) bool {
	declared := p.declared(entry.Resource, entry.Object)
	return !isJob(entry.Object) && !entry.hookRuns() && (declared == workflow.DeletionConfirm || declared != workflow.DeletionDelete && entry.holdsData())
}

// takesData reports whether deleting an object would destroy data that is guarded, its own or another's.
func (p *deletionPolicies) takesData(entry *Entry) bool {
	_, inner := p.of(entry)
	return p.guards(entry) || inner != nil
}

// awaitsConfirmation is true of an object that may not be pruned yet.
func (p *deletionPolicies) awaitsConfirmation(entry *Entry) bool {
	policy, _ := p.of(entry)
	return policy == workflow.DeletionConfirm && !entry.Confirmed && !entry.Deleting && entry.mayExist()
}

// retained says why an object is kept whatever happens, if it is.
func (p *deletionPolicies) retained(entry *Entry) events.Problem {
	switch policy, inner := p.of(entry); {
	case policy != workflow.DeletionRetain:
		return events.Problem{}
	case inner != nil:
		return events.Problem{Reason: events.ReasonRetained, Message: wouldTakeAlong(inner.Object)}
	}
	return events.Problem{Reason: events.ReasonRetained, Message: entry.KeptFor}
}

func wouldTakeAlong(kept events.Ref) string {
	return fmt.Sprintf("deleting it would destroy %s, which is kept", kept)
}

// keptByTeardown says why a teardown keeps an object, if it does. The last argument comes from [State.whyDataStays].
func (p *deletionPolicies) keptByTeardown(entry *Entry, keepData string) events.Problem {
	if p.state.Release(entry.Release).isTakingOver() {
		return keptForHelm
	}
	if policy, _ := p.of(entry); policy == workflow.DeletionConfirm && keepData != "" {
		return events.Problem{Reason: events.ReasonHoldsData, Message: "it holds data, and " + keepData}
	}
	return p.retained(entry)
}

// whyDataStays says why the teardown may not destroy data, or is empty if it may. It may if a person deleted the
// instance, and no step of the delete plan, such as a last backup, was left undone.
func (s *State) whyDataStays() string {
	switch deletion := s.Deletion; {
	case deletion.Detached:
		return whyDetachedDataStays
	case deletion.KeepData != "":
		return deletion.KeepData
	case deletion.Gone:
		return "the instance went without waiting for its teardown"
	}
	if hooks := s.Teardown().Step(stepUninstall); hooks != nil && hooks.Phase == Skipped {
		return "the delete hooks of a chart did not run"
	}
	undone := s.Teardown().anyStep(func(step *Step) bool {
		reason := step.Problem.Reason
		return step.Phase == Skipped && !step.BuiltIn() && reason != events.ReasonLeftOut && reason != events.ReasonDoneBefore
	})
	if undone != nil {
		return fmt.Sprintf("step %s of the delete plan did not run", undone.Name)
	}
	return ""
}

const whyDetachedDataStays = "the instance was not deleted: the workflow only ceased to apply to it"

// kept reports whether the latest change or the teardown has left an object in the cluster.
func (s *State) kept(ref events.Ref) bool {
	return slices.ContainsFunc(s.Removed, func(removal Removal) bool { return removal.Object == ref && removal.Kept != "" })
}

// protect sets how far the executor may go with data. Every command passes through it.
func (t *Turn) protect(command *events.Command) {
	entry := cmp.Or(t.Objects.Get(command.Object), &Entry{Object: command.Object})
	command.Protection = events.Protection{}
	switch {
	case command.Traits().Deletes && !entry.isStepJob():
		t.protectDelete(command, entry)
	case command.Traits().Applies && command.Desired.Resource != "" && (command.Desired.Hook == "" || !command.Object.Runs()):
		t.protectApply(command, entry)
	}
}

func (t *Turn) protectDelete(command *events.Command, entry *Entry) {
	if run := t.Run(command.Run); run != nil {
		step := run.Step(command.Step)
		command.Named = step != nil && step.Traits().Deletes
	}
	command.Confirmed = command.Named || entry.Confirmed || command.Step == stepTeardown && t.whyDataStays() == "" ||
		t.deletionPolicies().declared(entry.Resource, entry.Object) == workflow.DeletionDelete
	if isNamespace(entry.Object) {
		command.Contents = t.dataIn(entry.Object)
	}
}

// dataIn lists the keys of the objects with data that may be in a namespace.
func (t *Turn) dataIn(namespace events.Ref) (keys []events.Key) {
	policies := t.deletionPolicies()
	for entry := range t.Objects.in(namespace.Target) {
		if entry.Object.Namespace == namespace.Name && !entry.surelyGone() && (entry.holdsData() || policies.guards(entry)) {
			keys = append(keys, entry.Object.StampKey())
		}
	}
	return keys
}

func (t *Turn) protectApply(command *events.Command, entry *Entry) {
	policies, desired, ref := t.deletionPolicies(), command.Desired, command.Object
	declared := policies.declared(desired.Resource, ref)
	command.Existed = entry.needsApplyAgain() && sameDesired(entry.Applied, desired)
	if declared == workflow.DeletionDelete {
		policy, _ := policies.of(entry)
		command.Confirmed = policy == workflow.DeletionDelete || entry.Confirmed
		return
	}
	holdsData := declared == workflow.DeletionConfirm || entry.OwnsData || asksForData(ref, desired) || t.ofDataKind(ref)
	if holdsData && !desired.Retain && !ref.HoldsData() {
		// With an owner reference, the garbage collector would delete it whether or not the delete plan had run.
		unowned := *desired
		unowned.Owned, unowned.Confirm = false, true
		command.Desired = &unowned
	}
	command.Confirmed = entry.Confirmed
	command.Anew = entry.Confirmed && (entry.Gone || entry.ReportedLost())
	if command.Confirmed || isJob(ref) {
		return
	}
	if entry.UID != "" {
		command.Existed, command.Generated = policies.guards(entry), generatedKeys(entry.Applied)
	} else {
		command.Existed = entry.Drift.Reason == events.ReasonDataLost || (holdsData || ref.HoldsData()) && t.madeInLostHistory(command)
	}
}

// madeInLostHistory reports whether an apply only repeats one that the checkpoint
// says has succeeded, so that its object must have existed.
func (t *Turn) madeInLostHistory(command *events.Command) bool {
	if !t.HistoryLost || t.Converging != 0 || command.Run != 0 || command.Object.Target != events.Local {
		return false
	}
	return !slices.ContainsFunc(t.Removed, func(removal Removal) bool { return removal.Object == command.Object })
}

// dropOwnerReferences takes the owner reference off objects that have turned out to hold data.
func (t *Turn) dropOwnerReferences() {
	if t.Suspended || t.Deletion != nil {
		return
	}
	policies := t.deletionPolicies()
	var owned []*Entry
	for entry := range t.Objects.in(events.Local) {
		atRest := entry.Applied != nil && entry.Pending == 0 && entry.Refused.Reason == "" && !entry.Deleting && !entry.drifted()
		if entry.Owned && atRest && policies.guards(entry) {
			owned = append(owned, entry)
		}
	}
	for _, entry := range owned {
		t.reapply(entry, false)
	}
}
