package sim

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// usesPods reports whether any edition of a Workflow has a step on pods. Workloads get no pods otherwise, since each costs time.
func (s *Suite) usesPods() bool {
	return slices.ContainsFunc(s.revisions, needsPods) || slices.ContainsFunc(s.editions, func(e *edition) bool { return e.revision != nil && needsPods(e.revision) })
}

func needsPods(revision *workflow.Revision) bool { return revision.Needs().Pods }

// execPort is a process's memory of the commands that it has started in pods.
type execPort struct{ *process }

func (e execPort) memory() map[string]kube.ExecState {
	if e.sharedExecs != nil {
		return e.sharedExecs
	}
	if e.execs == nil {
		e.execs = map[string]kube.ExecState{}
	}
	return e.execs
}

func (e execPort) Start(ctx context.Context, id string, request kube.Exec) error {
	order, memory := *e.current.order, e.memory()
	_, err := call(ctx, e.process, writes, "exec", phrase("Pod/"+request.Pod.Name), reaching(e.hub, func() (struct{}, error) {
		if _, started := memory[id]; !started || e.sharedExecs == nil {
			state := e.runInPod(order, request)
			state.Exec, state.Running, state.Lost = request, e.random.IntN(2) == 0, memory[id].Lost
			memory[id] = state
		}
		return struct{}{}, nil
	}))
	if err == nil || errors.Is(err, errUnavailable) || e.sharedExecs != nil {
		return err
	}
	memory[id] = kube.ExecState{Exec: request, Lost: true}
	return nil
}

// State has a command that is still running end before it is next asked about.
func (e execPort) State(_ context.Context, id string) (kube.ExecState, bool) {
	state, known := e.memory()[id]
	if state.Running {
		ended := state
		ended.Running = false
		e.memory()[id] = ended
	}
	return state, known
}

func (s *simulation) runInPod(order executor.Order, request kube.Exec) kube.ExecState {
	s.lastEffect = s.now
	s.tell("Pod/"+request.Pod.Name, "runs %s", strings.Join(request.Command, " "))
	s.checker.ranInPod(order, request.Pod)
	if succeeded, scripted := s.answered[order.Command.ID]; scripted && !succeeded {
		return kube.ExecState{ExitCode: 1, Stderr: []byte("the scenario makes this step fail")}
	}
	if s.failCalls > 0 {
		s.failCalls--
		s.strike(faultHandler, "%s fails in Pod/%s", request.Command[0], request.Pod.Name)
		return kube.ExecState{ExitCode: 1, Stderr: []byte("it went wrong")}
	}
	s.assumed["exec"] = "every command in a pod succeeds"
	step := s.checker.stepOf[order.Command.ID]
	s.checker.byID[order.Instance.Incarnation()].succeeded[step] = true
	return kube.ExecState{Stdout: []byte(s.outputOf(step))}
}
