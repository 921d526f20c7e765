package sim

import (
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// scriptedResult is how a scenario has one of the workflow's steps turn out.
type scriptedResult struct {
	// step is PLAN/STEP, and by the index of the scenario's step.
	step  string
	by    int
	fails bool
	// used means that the step has since turned out so.
	used bool
}

func splitStep(name string) (plan, step string) {
	plan, step, _ = strings.Cut(name, "/")
	return plan, step
}

// declaredStep gives PLAN/GROUP/STEP for PLAN/GROUP/ITEM/STEP, and any other name as it is.
func declaredStep(name string) string {
	plan, step := splitStep(name)
	return plan + "/" + workflow.DeclaredName(step)
}

// namesStep reports whether what a scenario wrote means a run's step. One of a group can be named for one item or for all.
func namesStep(written, step string) bool { return written == step || written == declaredStep(step) }

func (p *scenarioPlay) scriptResults(step scenario.Step) {
	for _, name := range step.Fail {
		p.tell(scenarioActor, "%s fails from now on", name)
		p.results = append(p.results, &scriptedResult{step: name, by: p.present, fails: true})
	}
	for _, name := range document.SortedKeys(step.Outputs) {
		p.tell(scenarioActor, "%s succeeds from now on, with %s", name, compact(step.Outputs[name]))
		endsFailure := func(result *scriptedResult) bool { return namesStep(name, result.step) && p.fails(result.step) }
		// One that only ends a failure needs no run to be of use.
		p.results = append(p.results, &scriptedResult{step: name, by: p.present, used: p.fails(name) || slices.ContainsFunc(p.results, endsFailure)})
		plan, short := splitStep(name)
		outputs := maps.Collect(maps.All(kube.MapAt(p.suite.outputs, plan))) // Other plays share the original.
		maps.DeleteFunc(outputs, func(other string, _ any) bool { return namesStep(name, plan+"/"+other) })
		outputs[short] = step.Outputs[name]
		p.suite.outputs[plan] = outputs
		for uid, culprit := range p.stuck {
			if namesStep(name, culprit) {
				delete(p.failing, uid)
			}
		}
	}
	for _, site := range p.sites {
		site.Reconsider()
	}
}

// resultOf gives the result that is in force for a step, or nil.
func (p *scenarioPlay) resultOf(step string) *scriptedResult {
	for _, result := range slices.Backward(p.results) {
		if namesStep(result.step, step) {
			return result
		}
	}
	return nil
}

func (p *scenarioPlay) fails(step string) bool {
	result := p.resultOf(step)
	return result != nil && result.fails
}

func (p *scenarioPlay) noteResult(step string, failed bool) {
	if result := p.resultOf(step); result != nil && result.fails == failed {
		result.used = true
	}
}

// checkResultsWereUsed fails a scenario whose fail or output made no difference, unless it expects that step not to run.
func (p *scenarioPlay) checkResultsWereUsed() {
	for _, result := range p.results {
		plan, _ := splitStep(result.step)
		expectsNoRun := func(step scenario.Step) bool {
			return step.Expect != nil && (slices.Contains(step.Expect.NotRun, result.step) || slices.Contains(step.Expect.NotRun, plan))
		}
		if !result.used && !slices.ContainsFunc(p.Steps[result.by:], expectsNoRun) {
			p.present = result.by
			p.missf(result.step+" has work to do after this step", "it had none, so this step checks nothing; put it before the one that starts the run")
			return
		}
	}
}

// scriptReply has the handler give up on a call of a failing step, or its command in a pod fail.
func (p *scenarioPlay) scriptReply(command events.Command) {
	if command.Traits().Replies && !command.Traits().Reads && !command.Undoes() && p.fails(p.checker.stepOf[command.ID]) {
		p.answered[command.ID] = false
	}
	if goesToServer(command) {
		p.noteResult(p.checker.stepOf[command.ID], false) // A response counts even if it never meets the step's until.
	}
}

// appliesFor names the tested instance's step that an order applies an object for, or is empty.
func (p *scenarioPlay) appliesFor(order *executor.Order) string {
	if order == nil || order.Command.Run == 0 || !order.Command.Traits().Applies || !p.isTested(p.checker.byID[order.Instance.Incarnation()]) {
		return ""
	}
	return p.checker.stepOf[order.Command.ID]
}

// runsPods reports whether an object can fail by its pods.
func runsPods(object events.Ref, manifest any) bool {
	return object.Group == "batch" && object.Kind == "Job" || object.Group == "apps" && kube.ValueAt(manifest, "spec", "replicas") != any(int64(0))
}

// admitWrite refuses what a failing step applies, unless its pods can fail instead, and what it evicts.
func (p *scenarioPlay) admitWrite(order *executor.Order) error {
	if order != nil && order.Command.Traits().Evicts && p.fails(p.checker.stepOf[order.Command.ID]) {
		refusal := apierrors.NewTooManyRequests("the scenario makes this step fail", 0)
		refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: "DisruptionBudget", Message: "the scenario makes this step fail"}}
		return refusal
	}
	if !p.fails(p.appliesFor(order)) {
		return nil
	}
	object := order.Command.Object
	manifest, _ := kube.Decode(order.Command.Desired.Manifest) // The engine has encoded it.
	if runsPods(object, manifest) {
		return nil
	}
	refusal := field.Forbidden(field.NewPath("spec"), "the scenario makes this step fail")
	return apierrors.NewInvalid(kubeschema.GroupKind{Group: object.Group, Kind: object.Kind}, object.Name, field.ErrorList{refusal})
}

// noteWorkload has the pods fail that a failing step asks for, until another step asks for others.
func (p *scenarioPlay) noteWorkload(change model.Change) {
	if p.acting == nil || change.After == nil || change.Before != nil && change.Before.Generation == change.After.Generation {
		return
	}
	switch step, uid := p.appliesFor(p.acting.order), change.After.UID; {
	case step == "":
	case p.fails(step):
		p.failing[uid], p.stuck[uid] = true, step
		p.noteResult(step, true)
	default:
		delete(p.failing, uid)
	}
}

// scriptedWorkloads puts what a scenario says before what the files do.
type scriptedWorkloads struct {
	model.Workloads
	play *scenarioPlay
}

func (w scriptedWorkloads) Output(job *model.Object) string {
	made := w.play.checker.works[job.UID]
	if made != nil && w.play.resultOf(made.step) != nil && !w.play.failing[job.UID] {
		return w.play.outputOf(made.step)
	}
	return w.Workloads.Output(job)
}

func (w scriptedWorkloads) Status(object *model.Object) map[string]any {
	if status := w.play.ownStatus[object.UID]; status != nil {
		return status
	}
	return w.Workloads.Status(object)
}
