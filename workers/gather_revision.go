package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

var revisionPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)

// choice is the revision that a round works with.
type choice struct {
	// revision is nil if the Workflow is gone.
	revision *workflow.Revision
	// isTrial means that it is the newest, which the instance may take only if that changes nothing.
	isTrial bool
	// mayTry means that the instance waits for its turn, and is in a state to be tried.
	mayTry bool
	// pin is the instance's annotation, if that is meant for this Workflow.
	pin        string
	pinUnknown bool
	// missing is the hash that the instance should run, if that is not stored. The newest then stands in, but gives it no inputs.
	missing string
}

// trial is what a trial's outcome rests on. One that fails is not repeated until this changes.
type trial struct {
	latest, attempted string
	changing          bool
}

func (g *gatherer) nextTrial() trial {
	state := g.inc.state
	if state.Attempted == nil || state.FoundCheckpoint != nil || state.Deletion != nil || state.Suspended {
		return trial{}
	}
	return trial{g.definition.latest.Hash, state.Attempted.Hash, state.Change() != nil}
}

func (g *gatherer) isTrialDue() bool {
	return g.choice.mayTry && !g.trialFailed && g.nextTrial() != trial{} && g.nextTrial() != g.inc.affected
}

// chooseRevision follows the instance's pin if it has one, and otherwise the rollout.
func (g *gatherer) chooseRevision(ctx context.Context) error {
	g.choice = choice{}
	if !g.definition.exists() {
		return nil
	}
	if err := g.followPin(ctx); err != nil {
		return err
	}
	if g.choice.revision == nil {
		if err := g.followRollout(ctx); err != nil {
			return err
		}
	}
	if g.isTrialDue() {
		g.choice.revision, g.choice.isTrial = g.definition.latest, true
	}
	return nil
}

func (g *gatherer) followPin(ctx context.Context) error {
	pin, latest := g.object.Annotations[events.AnnotationRevision], g.definition.latest
	if pin == "" || pin == events.LatestRevision {
		if pin != "" {
			g.choice = choice{revision: latest, pin: pin}
		}
		return nil
	}
	var pinned *workflow.Revision
	if revisionPattern.MatchString(pin) {
		var err error
		pinned, err = g.loadRevision(ctx, pin)
		if err != nil && !errors.Is(err, events.ErrNotStored) {
			return err
		}
	}
	switch ref := g.instance().Ref; {
	case pinned == nil || pinned.Kind.Group != ref.Group || pinned.Kind.Kind != ref.Kind:
	case pinned.Name == latest.Name:
		g.choice = choice{revision: pinned, pin: pin}
		return nil
	case pinned.Attached || latest.Attached: // it is meant for another Workflow that manages the object
		return nil
	}
	g.choice = choice{pin: fmt.Sprintf("%.64s", pin), pinUnknown: true}
	return nil
}

// followRollout also deals with a pin that names no revision, which keeps the instance where it is.
func (g *gatherer) followRollout(ctx context.Context) error {
	d, state := g.definition, g.inc.state
	teardown := state.Teardown()
	needsFix := teardown != nil && teardown.Phase == engine.Failed
	if !g.choice.pinUnknown && (needsFix || d.allows(g.instance().UID)) {
		g.choice.revision = d.latest
		return nil
	}
	lost, err := g.lostCheckpoint(ctx)
	if err != nil {
		return err
	}
	hash := g.presentRevision(lost)
	g.choice.revision, err = g.loadRevision(ctx, hash)
	isRecorded := state.Desired != nil && state.Desired.Revision == hash
	if hash == "" || errors.Is(err, events.ErrNotStored) && !isRecorded {
		g.choice.revision, g.choice.missing = d.latest, hash
		if hash == "" {
			g.choice.missing = g.choice.pin
		}
		g.wakeIn(longestPause) // the Workflow's status may have a copy, which is about to be stored again
		return nil
	}
	objectLabels := labels.Set(g.object.Labels)
	g.choice.mayTry = err == nil && lost == nil && hash != d.latest.Hash && !g.choice.pinUnknown && g.object.Exists() && !g.object.Terminating() &&
		g.choice.revision.Selector.Matches(objectLabels) && d.latest.Selector.Matches(objectLabels)
	return err
}

// presentRevision gives the hash that an instance has while it waits. It is empty for a new one whose pin is unknown.
func (g *gatherer) presentRevision(lost *events.Checkpoint) string {
	d, state, id := g.definition, g.inc.state, events.ShortID(g.instance().UID)
	given := d.admissions.RevisionOf(id)
	switch {
	case lost == nil && state.Desired != nil:
		return state.Desired.Revision
	case lost == nil && g.choice.pinUnknown:
		return ""
	case lost == nil || lost.Revision == "":
		return given
	}
	// The checkpoint has the last revision that succeeded. A later admission may have been taken up since.
	order := func(hash string) int {
		return slices.IndexFunc(d.admissions.Moved, func(moved events.RevisionInstances) bool { return moved.Revision == hash })
	}
	if d.admissions.HasMoved(id) && lost.Revision != d.latest.Hash && order(given) > order(lost.Revision) {
		return given
	}
	return lost.Revision
}

// lostCheckpoint gives the cluster's checkpoint if the history has yet to recover from it, and otherwise nil.
func (g *gatherer) lostCheckpoint(ctx context.Context) (*events.Checkpoint, error) {
	state := g.inc.state
	if !g.object.Exists() || state.Ended {
		return nil, nil
	}
	stored, err := g.storedCheckpoint(ctx, g.definition.revisionFor(knownInstance{metadata: g.object.Metadata}))
	if stored != nil && stored.Incarnation == g.inc.id.Incarnation && (state.Position == 0 || state.Lacks(*stored)) {
		return stored, nil
	}
	return state.FoundCheckpoint, err
}

// checkWorkflow has each Workflow read once, before the worker's first record for any of its instances. If JetStream
// was rolled back, so was the world's copy, and that would take instances back to a revision that they have left.
func (g *gatherer) checkWorkflow(after *engine.State) error {
	if g.isWorkflowRead || g.from.workflow == fromServer || after.Deletion != nil && !after.Deletion.Detached {
		return nil
	}
	return resumeAt(readingWorkflow)
}

// checkOnceSteps keeps an instance from a revision that could run a once step again. The Workflow was checked for that when it
// accepted the revision, but the instance may have begun the step since, or a pin or a restore of etcd may be taking it back.
func (g *gatherer) checkOnceSteps(ctx context.Context, turn *engine.Turn, revision *workflow.Revision) error {
	isWithoutPlan := turn.Deletion != nil && turn.Desired == nil // a teardown must not wait for its inputs
	if isWithoutPlan || g.definition.allowedBreaking == revision.Hash {
		return nil
	}
	if hash, _ := turn.LastCheckpointRevision(); revisionPattern.MatchString(hash) {
		if _, err := g.loadRevision(ctx, hash); err != nil && !errors.Is(err, events.ErrNotStored) {
			return err
		}
	}
	found := turn.RepeatsOnceStep(g.loadedRevision, revision)
	if found.Reason == "" {
		return nil
	}
	if g.choice.pin == revision.Hash {
		found.Message += ", or remove the instance's annotation " + events.AnnotationRevision
	}
	found.Message += "; " + controllers.HowToAllow(cmp.Or(g.definition.name, revision.Name), revision)
	// A stall halts a rollout, so it must not rest on a copy of the Workflow that lags.
	if found != turn.Awaited && turn.Deletion == nil && g.from.workflow == fromMemory && !g.choice.isTrial {
		return resumeAt(readingWorkflow)
	}
	return awaited(found)
}

// awaitRevision is the error of gathering inputs for a revision that is not stored.
func (g *gatherer) awaitRevision() error {
	if g.choice.pinUnknown {
		return await(events.ReasonMissingRevision, events.Ref{}, "the annotation %s names no stored revision of this Workflow: %q; correct it, or remove it",
			events.AnnotationRevision, g.choice.pin)
	}
	return await(events.ReasonMissingRevision, events.Ref{}, "its revision %s is lost, so nothing is done until the rollout reaches it; to take the newest at once, annotate it with %s=%s",
		g.choice.missing, events.AnnotationRevision, events.LatestRevision)
}

// judgeTrial lets a round on the newest revision go on only if the engine will move the instance there with no run, and at no risk.
func (g *gatherer) judgeTrial(_ context.Context, turn *engine.Turn) error {
	if !g.choice.isTrial {
		return nil
	}
	if !turn.Advances(g.loadedRevision) || turn.Risk(g.loadedRevision, turn.Desired) != "" {
		g.inc.affected = g.nextTrial()
		return resumeAt(loading)
	}
	if g.from.instance == fromMemory {
		return resumeAt(readingInstance)
	}
	return nil
}

// abandonTrial keeps what only the newest revision needs, such as a permission, from stopping an instance that has yet to take it.
func (g *gatherer) abandonTrial(ctx context.Context, err error) error {
	if !g.choice.isTrial || endsRound(err) {
		return err
	}
	g.warn(ctx, "what the newest revision changes is not known yet", "error", err)
	g.trialFailed = true
	return resumeAt(loading)
}
