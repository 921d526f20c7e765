package projections

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// Place is a run, and perhaps one of its steps. The zero value is none.
type Place struct {
	Plan string `json:"plan,omitempty"`
	Run  int    `json:"run,omitempty"`
	Step string `json:"step,omitempty"`
}

var placeWording = regexp.MustCompile(`plan (\S+) \(run (\d+)\)(?:, step ([^\s:;]+))?`)

// Place is the first that the message names, if it names one.
func (s Standing) Place() Place {
	match := placeWording.FindStringSubmatch(s.Message)
	if match == nil {
		return Place{}
	}
	run, _ := strconv.Atoi(match[2])
	return Place{Plan: match[1], Run: run, Step: match[3]}
}

// FailedRun is the failure that a retry would take up: the one that the standing is about, or else the newest.
func (s Summary) FailedRun(standing Standing) (failure Failure, found bool) {
	named := standing.Place().Run
	for _, other := range s.Failures {
		if other.Run != 0 && other.Run == named {
			return other, true
		}
		if other.Run > failure.Run {
			failure = other
		}
	}
	return failure, failure.Run != 0
}

// WhyFromStatus is as much of [Why] as an instance's status can give.
func WhyFromStatus(instance events.Ref, status Status, standing Standing, options WhyOptions) Cause {
	answer := Cause{Object: instance, State: standing.State, Reason: standing.Reason, Attention: standing.Attention}
	answer.Text = instance.String() + " " + predicate(standing.State)
	request := func(action string, run int) string {
		return options.Command("reckon "+action, instance, "--run", strconv.Itoa(run))
	}
	if standing.State != Ready || len(standing.Attention) > 0 {
		cause := Cause{Text: standing.Message, Reason: standing.Reason, Advice: remedies[standing.Reason]}
		failure, failed := status.Summary.FailedRun(standing)
		switch run := standing.Place().Run; {
		case run != 0 && (standing.Reason == events.ReasonApproval || standing.State == Ready && slices.Contains(standing.Attention, events.ReasonApproval)):
			cause.Next = []string{request("approve", run), request("reject", run)}
		case failed && (failure.Run == run || standing.State == Ready):
			cause.Next = []string{request("retry", failure.Run)}
		}
		answer.Causes = append(answer.Causes, cause)
	}
	add := func(where string, reason events.Reason, message string) {
		if !strings.Contains(standing.Message, message) {
			answer.Causes = append(answer.Causes, Cause{Text: where + message, Reason: reason})
		}
	}
	if active := status.ActivePlan; active != nil {
		add(fmt.Sprintf("plan %s (run %d), step %s: ", active.Name, active.Run, active.Step), active.Reason, active.Message)
	}
	for _, failure := range status.Summary.Failures {
		if failure.Target != "" {
			add("target "+failure.Target+" failed: ", failure.Reason, failure.Message)
		} else if failure.Plan != "" {
			add("plan "+failure.Plan+" failed: ", cmp.Or(failure.Reason, ReasonRunFailed), failure.Message)
		}
	}
	if status.Condition(Suspended).Status == "True" && standing.State != Deleting {
		answer.Causes = slices.Insert(answer.Causes, 0, Cause{
			Text: "nothing is changed while it is suspended", Reason: reasonSuspended, Next: []string{options.Command("reckon resume", instance)},
		})
	}
	return answer
}
