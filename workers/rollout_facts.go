package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// learnWorkflow reports false if the Workflow is changing under the turn, which another will follow.
// What differs from the history is believed only from the cluster, so a lagging worker cannot take the rollout back.
func (t *rolloutTurn) learnWorkflow(ctx context.Context, turn *rollout.Turn) (isCurrent bool, err error) {
	w, ref := t.worker, events.WorkflowRef(t.name)
	t.object = parse(w.cachedCopy(events.RoleShared, ref))
	accepted := controllers.AcceptedBy(t.object)
	isEdited := func() bool {
		return accepted.Revision != turn.Workflow.Revision || !reflect.DeepEqual(accepted.Policy, turn.Policy)
	}
	isRestored := func() bool { return t.object.Version() < turn.Workflow.Version }
	if t.rereads || isEdited() || isRestored() || turn.Lacks(accepted.Checkpoint) {
		if t.definition, err = w.rereadDefinition(ctx, t.name); err != nil {
			return false, err
		}
		t.object, t.rereads = parse(w.cachedCopy(events.RoleShared, ref)), false
		accepted = controllers.AcceptedBy(t.object)
	}
	if !t.definition.exists() || accepted.IsHandingOver || t.definition.latest.Hash != accepted.Revision || t.object.UID != t.id.Incarnation {
		t.wakeAt(w.now().Add(pollPeriod))
		return false, nil
	}
	// Decisions that have yet to take effect were made under the old policy, which may have allowed more.
	isOvertaken := !reflect.DeepEqual(accepted.Policy, turn.Policy) && accepted.Checkpoint.Record != turn.Record
	isSeen := isEdited() || isRestored()
	if turn.Lacks(accepted.Checkpoint) || isRestored() || isOvertaken {
		turn.Learn(events.RolloutCheckpointFound{Checkpoint: accepted.Checkpoint})
	}
	if isSeen {
		turn.Learn(events.WorkflowSeen{
			Name: t.name, UID: t.object.UID, Revision: accepted.Revision, Policy: kube.Encode(accepted.Policy), Version: t.object.Version(),
		})
	}
	return true, nil
}

// learnList asks the cluster what instances there are: once for each rollout, since a worker that
// has heard of none would take that for all; and when the history has one that this worker cannot find.
func (t *rolloutTurn) learnList(ctx context.Context, turn *rollout.Turn, isOwner bool) error {
	w, latest := t.worker, t.definition.latest
	if latest.Hash != turn.Workflow.Revision || turn.Listed == latest.Hash && !t.isListDue(turn.State) || turn.Listed != latest.Hash && !isOwner {
		return nil
	}
	list, err := w.cluster.List(ctx, kube.Query{Kind: latest.Kind, MetadataOnly: true})
	if err != nil && !errors.Is(err, kube.ErrNoKind) {
		return fmt.Errorf("listing its instances: %w", err)
	}
	listed, found := events.InstancesListed{Revision: latest.Hash}, map[string]bool{}
	for _, object := range list.Items {
		// The instances of a defined kind live on while their Workflow waits to be deleted, and its edits still reach them.
		livesOn := !latest.Attached && t.definition.hasFinalizerOn(object) && !object.Terminating()
		if !livesOn && !t.definition.wantsAlive(object.Metadata) {
			continue
		}
		id := events.ShortID(object.UID)
		found[id] = true
		if turn.Instances[id] == nil {
			listed.Unknown = append(listed.Unknown, events.InstanceReport{ID: id, Namespace: object.Namespace, Name: object.Name})
		}
	}
	var gone []string
	for id := range turn.Instances {
		if !found[id] {
			gone = append(gone, id)
		}
	}
	listed.Gone = events.NewInstanceSet(gone...)
	if turn.Listed != latest.Hash || listed.Unknown != nil || gone != nil {
		turn.Learn(listed)
	}
	return nil
}

// isListDue gives an instance that is missing from the worker's memory some time to appear there.
func (t *rolloutTurn) isListDue(state *rollout.State) bool {
	w, kind, isMissing := t.worker, t.definition.latest.Kind, false
	var unreported []*rollout.Instance
	w.locked(func() {
		for id, instance := range state.Instances {
			if t.reports[id] == nil {
				unreported = append(unreported, instance)
			}
		}
	})
	for _, instance := range unreported {
		ref := events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind, Namespace: instance.Namespace, Name: instance.Name}
		if key := ref.Key(); w.owns(key) {
			w.locked(func() {
				_, uid := w.world.Instance(key)
				isMissing = isMissing || uid == "" || events.ShortID(uid) != instance.ID || len(w.incarnationsOf(key)) == 0
			})
		}
	}
	now := w.now()
	isDue := isMissing && !t.nextList.IsZero() && !now.Before(t.nextList)
	switch {
	case !isMissing:
		t.nextList = time.Time{}
	case isDue:
		t.nextList = now.Add(longestPause)
	case t.nextList.IsZero():
		t.nextList = now.Add(pollPeriod)
	}
	t.wakeAt(t.nextList)
	return isDue
}

// learnReports gives the reports that it has put in the turn. One that another worker
// has overwritten is not sent again at once, or two that share a bucket would never stop.
func (t *rolloutTurn) learnReports(turn *rollout.Turn) (sent []*report) {
	if turn.Workflow.Revision != turn.Revision { // a rollout is about to start, and forgets what was reported
		return nil
	}
	w, now := t.worker, t.worker.now()
	var own []*report
	w.locked(func() {
		for id, known := range t.reports {
			if known.gone && turn.Instances[id] == nil {
				delete(t.reports, id)
			} else {
				own = append(own, known)
			}
		}
	})
	var seen events.InstancesSeen
	var gone []string
	for _, known := range own {
		news, isNews := turn.News(known.InstanceReport)
		resend := known.sent.Add(pollPeriod)
		switch {
		case !isNews && !known.gone:
		case now.Before(resend) && !turn.IsUnseen(known.ID):
			t.wakeAt(resend)
		case known.gone:
			gone, sent = append(gone, known.ID), append(sent, known)
		default:
			seen.Reports, sent = append(seen.Reports, news), append(sent, known)
		}
	}
	if sent != nil {
		slices.SortFunc(seen.Reports, func(a, b events.InstanceReport) int { return strings.Compare(a.ID, b.ID) })
		seen.Gone = events.NewInstanceSet(gone...)
		turn.Learn(seen)
	}
	return sent
}

// learnRequests takes new requests only once the answered ones are off the Workflow, so that its checkpoint can list all that are on it.
func (t *rolloutTurn) learnRequests(ctx context.Context, turn *rollout.Turn) {
	w := t.worker
	var unanswered []events.RequestSeen
	for name, text := range t.object.Annotations {
		id, ok := strings.CutPrefix(name, events.RequestPrefix)
		if ok && turn.HasAnswered(id) {
			return
		}
		if ok {
			unanswered = append(unanswered, parseRequest(id, text))
		}
	}
	slices.SortFunc(unanswered, func(a, b events.RequestSeen) int {
		return cmp.Or(a.Request.At.Compare(b.Request.At), strings.Compare(a.ID, b.ID))
	})
	for _, seen := range unanswered[:min(len(unanswered), engine.RequestsPerTurn)] {
		if err := w.checkAuthor(ctx, t.workflowName(), t.object.Labels, &seen); err != nil {
			w.logger.WarnContext(ctx, "will try again", "workflow", t.name, "error", err)
			t.wakeAt(w.now().Add(pollPeriod))
			continue
		}
		turn.Learn(seen)
	}
}

func (t *rolloutTurn) workflowName() kube.Name {
	return kube.Name{Kind: kubenames.WorkflowKind, Name: t.name}
}
