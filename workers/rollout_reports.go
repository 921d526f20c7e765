package workers

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
)

// retryPrefix starts the id under which an instance answers a retry of its Workflow's rollout.
const retryPrefix = "rollout-"

// report is the last look's word on an instance, for its Workflow's rollout. It is replaced, and never changed, but for sent.
type report struct {
	events.InstanceReport
	key events.Key
	// gone means that it is no longer an instance, or is being deleted.
	gone bool
	// sent is when it was last recorded.
	sent time.Time
}

// instanceHealth is the part of a report that depends only on the history. It is kept, since most looks record nothing.
type instanceHealth struct {
	of                  *engine.State
	state               events.InstanceState
	message             string
	blocked, recovering bool
}

func healthOf(state *engine.State) instanceHealth {
	if state.Position == 0 || state.Ended { // only a revision that it has yet to take selects it
		return instanceHealth{of: state, state: events.InstanceReady}
	}
	standing := projections.StandingOf(state)
	awaitsRevision := state.Awaited.Reason == events.ReasonMissingRevision || state.Awaited.Reason == events.ReasonBreaking
	health := instanceHealth{
		of: state, state: events.InstanceReconciling, message: rollout.Shorten(standing.Message),
		blocked: slices.Contains(standing.Attention, events.ReasonApproval) || state.Awaited.Reason != "" && !awaitsRevision,
	}
	// A target that is away is brought up to date when it returns, and must not hold up the rollout meanwhile.
	onlyLacksTargets := standing.State == projections.Reconciling && standing.Reason == events.ReasonUnreachable && state.Change() == nil && !state.Outdated()
	switch change := projections.PostponedChange(state); {
	case change != nil && change.Inputs.Revision != state.Succeeded.Revision:
		// The revision has yet to touch it, so it is neither proof of that nor harmed by it.
	case standing.State == projections.Ready || onlyLacksTargets:
		health.state, health.message = events.InstanceReady, ""
	case standing.State == projections.Stalled:
		health.state = events.InstanceStalled
	case standing.State == projections.Degraded:
		entry := state.Objects.Get(standing.Object)
		health.state = events.InstanceDegraded
		health.recovering = entry != nil && entry.Health.Ready && !entry.Gone && state.Outage(entry) != nil
	}
	return health
}

// isCandidate is true of an object with no live history that the Workflow wants, though not under the revision that the object has.
func (g *gatherer) isCandidate() bool {
	return (g.inc.state.Position == 0 || g.inc.state.Ended) && g.definition.wantsAlive(g.object.Metadata) && !g.isSelected()
}

// reportToRollout follows a look whose last round is recorded, or had nothing to record.
func (g *gatherer) reportToRollout() {
	inc, instance, state := g.inc, g.instance(), g.inc.state
	if !g.definition.exists() || instance.UID == "" {
		return
	}
	if g.isTrialDue() && !g.choice.isTrial {
		g.requeue(bulk)
		return
	}
	if g.trialFailed {
		g.wakeIn(longestPause)
	}
	if inc.health.of != state {
		inc.health = healthOf(state)
	}
	isOver := state.Position == 0 || state.Ended || state.Deletion != nil && !state.Deletion.Detached
	next := &report{key: inc.id.Key, gone: isOver && !g.isCandidate(), InstanceReport: events.InstanceReport{
		ID: events.ShortID(instance.UID), Namespace: instance.Namespace, Name: instance.Name,
		Revision: g.choice.revision.Hash, Latest: g.definition.latest.Hash, Pin: g.choice.pin, PinUnknown: g.choice.pinUnknown,
		Labels: maps.Clone(g.object.Labels), State: inc.health.state, Message: inc.health.message,
		Suspended: state.Suspended, Blocked: inc.health.blocked, Recovering: inc.health.recovering,
	}}
	maps.DeleteFunc(next.Labels, func(name, _ string) bool { return engine.IsBookkeeping(name) })
	if g.choice.missing != "" && !g.choice.pinUnknown {
		next.Revision = g.choice.missing
	}
	if retry, asked := g.rolloutRetry(); asked && state.Answered(retryPrefix+retry.Request) {
		next.Retried = retry.Request
	}
	g.locked(func() { g.noteReport(g.workflowName(), next) })
}

// noteReport needs the lock.
func (c *cache) noteReport(workflow string, next *report) {
	d := c.definitions[workflow]
	if !d.exists() {
		return
	}
	if next.awaitsTurn() && d.admissions.Allows(d.latest.Hash, next.ID) { // it was admitted during the look
		c.enqueue(next.key, bulk)
	}
	r := c.rolloutOf(workflow)
	if last := r.reports[next.ID]; last != nil && last.gone == next.gone && reflect.DeepEqual(last.InstanceReport, next.InstanceReport) {
		return
	}
	r.reports[next.ID] = next
	c.askForTurn(workflow)
}

func (r *report) awaitsTurn() bool { return !r.gone && r.Pin == "" && r.Revision != r.Latest }

// wakeReported asks for a look at some of a Workflow's instances. It needs the lock.
func (c *cache) wakeReported(workflow string, match func(*report) bool) {
	var keys []events.Key
	for _, known := range c.rolloutOf(workflow).reports {
		if match(known) {
			keys = append(keys, known.key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		c.enqueue(key, bulk)
	}
}

// rolloutRetry gives the retry of the Workflow's rollout, if that is meant for this instance too.
func (g *gatherer) rolloutRetry() (retry events.RolloutRetried, asked bool) {
	instance := g.instance()
	g.locked(func() {
		if r := g.rollouts[g.workflowName()]; r != nil && r.state.Retry.Instances != "" {
			retry, asked = r.state.RetryFor(events.ShortID(instance.UID))
		}
	})
	return retry, asked
}

// learnRolloutRetry passes that retry on as a request of the instance's own.
func (g *gatherer) learnRolloutRetry(turn *engine.Turn) {
	if retry, asked := g.rolloutRetry(); asked && !turn.Answered(retryPrefix+retry.Request) {
		request := events.Request{Action: events.ActionRetry, UID: turn.Instance.UID, By: retry.By, Note: "with the Workflow's rollout"}
		turn.Learn(events.RequestSeen{ID: retryPrefix + retry.Request, Request: request})
	}
}
