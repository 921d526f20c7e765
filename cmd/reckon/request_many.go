package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// requestsAtOnce is how many requests may await their answers, and runsAtOnce how many runs are followed. Each holds a watch.
const (
	requestsAtOnce = 16
	runsAtOnce     = 100
)

// askMany makes the request of each instance that is chosen, whatever becomes of the others.
func (r *requester) askMany(ctx context.Context, in *inspect.Installation, chosen choice) error {
	in.DryRun = r.dryRun
	errands, err := r.errandsByName(chosen.names)
	count := len(errands)
	if chosen.kind != "" {
		errands, count, err = r.errandsBySelectors(ctx, in, chosen.kind)
	}
	if err != nil {
		return err
	}
	r.announce(len(errands), count)
	quiet, stop := r.watchSilence(ctx, in.Sources)
	defer stop()
	results := newResults(r, len(errands), quiet)

	// Every request is made before any run is followed, so that a run which waits holds up no other.
	follows := make([]func(context.Context) result, len(errands))
	var answered, unanswered atomic.Bool
	var asking errgroup.Group
	asking.SetLimit(requestsAtOnce)
	// A dry run of a plan is judged by each history. They are read in turn, since each read takes a consumer.
	readsHistories := r.dryRun && r.request.Action == events.ActionRun && in.Store != nil
	if readsHistories {
		asking.SetLimit(1)
	}
	for i, errand := range errands {
		asking.Go(func() error {
			outcome := result{name: errand.name}
			switch {
			case ctx.Err() != nil:
				outcome = outcome.after(notAsked(resultNotAsked, "the command was interrupted"))
			case unanswered.Load() && !answered.Load():
				// More requests would only lie in wait, and take effect at a time that nobody has chosen.
				outcome = outcome.after(expired(notAsked(resultNotAsked, "no worker has answered any of the others")))
			case readsHistories:
				outcome, follows[i] = r.run(ctx, in, errand)
			default:
				outcome, follows[i] = r.run(ctx, in.Apart(errand.kind), errand)
			}
			answered.CompareAndSwap(false, outcome.Answer != nil)
			unanswered.CompareAndSwap(false, outcome.Result == resultTimedOut)
			results.add(i, outcome, follows[i] == nil)
			return nil
		})
	}
	_ = asking.Wait() // Each has reported its own failure.

	_ = r.waitLimit().wait(ctx, "the runs", func(ctx context.Context) error {
		var following errgroup.Group
		following.SetLimit(runsAtOnce)
		for i, follow := range follows {
			if follow != nil {
				following.Go(func() error {
					results.add(i, follow(ctx), true)
					return nil
				})
			}
		}
		return following.Wait()
	})
	return results.finish()
}

func (r *requester) announce(asked, chosen int) {
	action := string(r.request.Action)
	text := fmt.Sprintf("Asking %s to %s.", countOf(asked, "instance"), action)
	switch {
	case chosen == 0:
		text = "No instance is in that state, so none is asked."
	case r.dryRun:
		text = fmt.Sprintf("Would ask %s to %s.", countOf(asked, "instance"), action)
	}
	if chosen > asked {
		text += fmt.Sprintf(" Left out, with nothing to %s: %d.", action, chosen-asked)
	}
	fmt.Fprintln(r.cmd.ErrOrStderr(), output.Line(text))
}

// run makes one request and awaits its answer. With --wait it also returns what follows the run to its end.
func (r *requester) run(ctx context.Context, in *inspect.Installation, errand errand) (outcome result, follow func(context.Context) result) {
	instance, aim, asked, err := errand.ask(ctx, in)
	outcome = result{Instance: instance, name: errand.name}
	if err == nil && r.dryRun {
		outcome.Result, outcome.Message = resultDryRun, cmp.Or(aim, "would be asked")
		return outcome, nil
	}
	if err == nil {
		err = r.awaitAnswer(ctx, instance, asked)
	}
	if err != nil && asked != nil && ctx.Err() != nil {
		err = errors.New("the command was interrupted, and the request takes effect when a worker sees it")
	}
	if err != nil {
		return outcome.after(judged(err)), nil
	}
	outcome.Answer = &asked.Answer
	if !asked.Answer.Accepted {
		outcome.Result, outcome.Message, outcome.code = resultRefused, "refused: "+asked.Answer.Message, exitFailed
		return outcome, nil
	}
	outcome.Result, outcome.Message = resultAccepted, r.accepted(asked.Answer)
	if !r.wait {
		return outcome, nil
	}
	return outcome, func(ctx context.Context) result {
		message, err := followRequest(ctx, in, instance, asked)
		if err != nil && ctx.Err() != nil {
			err = expired(errors.New("the end of its run was not seen in time; the run is not stopped"))
		}
		outcome.Result, outcome.Message = resultSucceeded, message
		return outcome.after(judged(err))
	}
}

func followRequest(ctx context.Context, in *inspect.Installation, of events.Instance, asked *inspect.Asked) (message string, err error) {
	if of.Ref == events.WorkflowRef(of.Name) {
		err = in.WaitForWorkflow(ctx, inspect.Query{Name: of.Name, UID: of.UID}, inspect.GoalRolledOut, asked.Answer.Run, func(report inspect.RolloutReport, _ bool) {
			message = report.Message
		})
		return message, err
	}
	err = asked.AwaitRun(ctx, func(inspect.Report) {})
	return ended(asked.Answer), err
}

// ended words an answer whose run has been followed.
func ended(answer engine.Answer) string {
	if answer.Run != 0 && answer.Phase == engine.Succeeded {
		return fmt.Sprintf("run %d succeeded", answer.Run)
	}
	return answer.Message
}
