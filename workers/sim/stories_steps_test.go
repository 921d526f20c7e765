package sim

import (
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

func TestARetryStartsOverIfAListedPodHasGoneForGood(t *testing.T) {
	for _, plan := range []string{"deploy", "maintain", "delete"} {
		t.Run(plan, func(t *testing.T) {
			d := designOf(resourceDesign{sort: aDeployment, id: "server", name: "server", replicated: true})
			d.plans = []planDesign{{name: plan, steps: []stepDesign{{sort: aRestart, name: "member", resource: "server", retried: true}}}}
			directDesign(t, d, func(s scene) {
				s.start(plan)
				s.awaitEviction(false)
				pods := slices.DeleteFunc(slices.Clone(s.hub.Objects()), func(object *model.Object) bool { return object.Key.Kind != "Pod" })
				for _, pod := range pods {
					s.remove(pod)
				}
				s.settle()
				failed := s.state().Run(s.state().LastRun)
				if failed.Phase != engine.Failed || failed.Failure.Reason != events.ReasonPodDeleted {
					t.Fatalf("the run is %s, with the failure %+v", failed.Phase, failed.Failure)
				}
				s.ask(events.ActionRetry)
				s.runFor(lull)
				s.settle()
				if again := s.state().Run(failed.Number + 1); again == nil || again.Phase != engine.Succeeded {
					t.Fatalf("the run after the retry is %+v", again)
				}
			})
		})
	}
}

func TestAStepGetsItsWorkloadBackAfterAWipe(t *testing.T) {
	for _, plan := range []string{"deploy", "maintain"} {
		t.Run(plan, func(t *testing.T) {
			d := restarting()
			d.plans[0].name = plan
			directDesign(t, d, func(s scene) {
				s.start(plan)
				s.awaitEviction(true)
				s.stopAll()
				s.remove(s.hub.Find(model.Key{Group: "apps", Kind: "StatefulSet", Namespace: defaultNamespace, Name: "a-members"}))
				s.wipe()
				s.runFor(lull)
				s.settle()
				if run := s.state().Run(s.state().LastRun); run == nil || run.Plan != plan || run.Phase != engine.Succeeded {
					t.Fatalf("the run is %+v", run)
				}
			})
		})
	}
}

// start does what makes a plan run.
func (s scene) start(plan string) {
	if plan == "deploy" {
		return
	}
	s.settle()
	if plan == "delete" {
		s.remove(s.instance())
		return
	}
	s.request(s.checker.lives[0], events.Request{Action: events.ActionRun, Plan: plan})
}

func TestAJobThatCannotStartFailsAtItsDeadline(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{{name: "update", steps: []stepDesign{{sort: aJobStep, name: "migrate", ownImage: true}}}}
	directDesign(t, d, func(s scene) {
		s.settle()
		s.set("image", brokenImage)
		s.awaitStartedJob()
		s.settle()
		job := s.hub.Objects()[slices.IndexFunc(s.hub.Objects(), func(object *model.Object) bool { return object.Key.Kind == "Job" })]
		_ = s.user(s.hub).Edit(job, func(tree map[string]any) { model.Set(tree, int64(1), "spec", "activeDeadlineSeconds") })
		s.collect()
		if !kube.Holds(s.hub.Find(job.Key).Tree, "Failed") {
			t.Fatal("the Job has outlived its deadline")
		}
		s.set("image", "app:2")
	})
}

func TestAnOnFailurePlanKnowsItsFailureAfterAWipe(t *testing.T) {
	d := designOf(settings)
	d.plans = []planDesign{planOf("update", aJobStep)}
	d.reportFailuresOf(0)
	d.plans[1].steps = slices.Insert(d.plans[1].steps, 0, planOf("", aJobStep).steps...)
	directDesign(t, d, func(s scene) {
		s.settle()
		s.failNext = 1
		s.set("value", "two")
		s.await("a second Job that runs", func(object *model.Object) bool {
			return object.Key.Kind == "Job" && s.state().LastRun == 3 && !s.failing[object.UID] && kube.ValueAt(object.Tree, "spec", "suspend") == false
		})
		s.wipe()
		s.settle()
		if reported := s.checker.lives[0].reports.reported; reported != 1 {
			t.Fatalf("the failure was reported %d times", reported)
		}
	})
}
