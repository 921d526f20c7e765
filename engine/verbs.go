package engine

import (
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// stepVerb is how the engine decides the steps of one verb.
type stepVerb struct {
	// advance takes the step's present item as far as it can go. It is called at every turn until it is done or fails.
	advance func(stepRunner) progress
	// rehearse, which may be nil, finds in a dry run what would fail an item whose Body has a value.
	rehearse func(d *dryRunner, step *workflow.Step, scope expr.Scope, value any) error
	// runsWithNoItems means that advance is called even if forEach gives an empty list.
	runsWithNoItems bool
}

// stepVerbs has a row for each verb of a workflow. Each is decided in its own verb_NAME.go.
var stepVerbs = map[workflow.Verb]stepVerb{
	workflow.VerbApply:   {advance: stepRunner.apply},
	workflow.VerbDelete:  {advance: stepRunner.delete},
	workflow.VerbJob:     {advance: stepRunner.job},
	workflow.VerbWait:    {advance: stepRunner.waitUntil},
	workflow.VerbSleep:   {advance: stepRunner.sleep},
	workflow.VerbApprove: {advance: stepRunner.approve},
	workflow.VerbExec:    {advance: stepRunner.exec},
	workflow.VerbEvict:   {advance: stepRunner.evict},
	workflow.VerbSteps:   {advance: stepRunner.group},
	workflow.VerbCall:    {advance: stepRunner.call, runsWithNoItems: true},
	workflow.VerbHTTP:    {advance: stepRunner.http, rehearse: (*dryRunner).rehearseRequest},
}

// commandVerb is what the fold does for the commands of one verb, beyond what it does for all. Any field may be nil.
// The entry is that of the command's object, and may be changed. It is nil for a command that replies.
type commandVerb struct {
	issued func(f *folder, entry *Entry, issued events.CommandIssued)
	// dropped is for a command that ended with no known effect.
	dropped func(f *folder, pending *Pending)
	// finished is for a command that changed its object, or had no need to, or that has its reply.
	finished func(f *folder, entry *Entry, command events.Command, result events.Result)
}

// commandVerbs has a row for each verb of a command.
var commandVerbs = map[events.Verb]commandVerb{
	events.VerbApply:   {issued: (*folder).applyIssued, finished: (*folder).applied},
	events.VerbDelete:  {},
	events.VerbStart:   {issued: (*folder).startIssued, finished: (*folder).jobStarted},
	events.VerbStop:    {finished: (*folder).jobStopped},
	events.VerbRelease: {finished: (*folder).jobReleased},
	events.VerbUnblock: {finished: (*folder).unblocked},
	events.VerbCall:    {issued: (*folder).callIssued, dropped: (*folder).callDropped, finished: (*folder).callFinished},

	events.VerbRender:      {issued: (*folder).renderIssued, dropped: (*folder).chartCommandDropped, finished: (*folder).renderFinished},
	events.VerbInstallCRDs: {finished: (*folder).stageCommandFinished},
	events.VerbHide:        {finished: (*folder).hiddenFromHelm},
	events.VerbPurge:       {},
	events.VerbHandBack:    {finished: (*folder).stageCommandFinished},
	events.VerbDiscard:     {issued: (*folder).discardIssued, dropped: (*folder).chartCommandDropped},
	events.VerbHTTP:        {},
	events.VerbQuery:       {finished: (*folder).podsRead},
	events.VerbExec:        {},
	events.VerbEvict:       {finished: (*folder).evictionAdvanced},
}

// advanceVerb does what the step's verb says, for its present item.
func (s stepRunner) advanceVerb() progress {
	verb, known := stepVerbs[s.definition.Verb]
	switch {
	case !known:
		return fail(events.ReasonInvalid, "this release of Reckon does not know the verb %q; upgrade it", s.definition.Verb)
	case s.outOfItems() && !verb.runsWithNoItems:
		return progress{}
	}
	return verb.advance(s)
}

// Traits are those of the step's verb. The engine's own steps have none, but for its approval.
func (s *Step) Traits() workflow.Traits { return workflow.Verb(s.Verb).Traits() }
