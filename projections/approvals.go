package projections

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// Approval is a step that waits for one.
type Approval struct {
	Place
	Message string `json:"message"`
	// GivesUpData means that approving it agrees to a loss of data.
	GivesUpData bool `json:"givesUpData,omitempty"`
}

// question is a step that waits for approval, with its run.
type question struct {
	run  *engine.Run
	step *engine.Step
}

func questionsOf(state *engine.State) (questions []question) {
	for _, run := range state.Runs {
		for i := range run.Steps {
			step := &run.Steps[i]
			if run.Unfinished() && step.Phase == engine.Running && step.Problem.Reason == events.ReasonApproval && !step.Approved {
				questions = append(questions, question{run, step})
			}
		}
	}
	return questions
}

func approvalsOf(state *engine.State) (approvals []Approval) {
	questions := questionsOf(state)
	for _, q := range questions[:min(len(questions), maxListed)] {
		place := Place{Plan: q.run.Plan, Run: q.run.Number, Step: engine.StepName(q.step.Name)}
		approvals = append(approvals, Approval{place, q.step.Problem.Message, len(q.step.Confirming) > 0})
	}
	return approvals
}
