package sim

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// correctMistakes takes back the edits of instances that lead nowhere.
func (s *simulation) correctMistakes() {
	for _, g := range s.suite.instances {
		for _, e := range g.edits {
			object := s.hub.Find(g.key)
			if !e.mistake || object == nil || !model.Equal(kube.ValueAt(object.Tree, e.path...), e.value) {
				continue
			}
			original := kube.ValueAt(model.Clone(g.manifest), e.path...)
			_ = s.user(s.hub).Edit(object, func(tree map[string]any) { model.Set(tree, original, e.path...) }) // It was valid before.
		}
	}
}

// mendWorkflows takes back an edit that was refused, and creates again a Workflow that was deleted.
func (s *simulation) mendWorkflows() (helped bool) {
	for i, revision := range s.suite.revisions {
		object := s.findWorkflow(revision.Name)
		inForce := s.inForce(revision)
		switch {
		case object == nil:
			_, err := s.user(s.hub).Insert(workflowKey(revision.Name), model.Clone(s.suite.documents[i].Object))
			helped = helped || err == nil
		case kube.Holds(object.Tree, "Stalled") && s.written(revision.Name).revision != inForce:
			helped = s.rewrite(s.suite.edition(func(e *edition) bool { return e.revision == inForce })) || helped
		}
	}
	return helped
}

// giveUpClaims deletes the claims of a failed instance that have another class than its spec now asks for, and retries.
func (s *simulation) giveUpClaims() bool {
	for _, l := range s.checker.lives {
		state := s.reader.state(l.instance)
		if s.suite.design == nil || !s.checker.alive(l) || state.Active() != nil || saysReady(s.checker.object(l)) {
			continue
		}
		if failedRun(state) == nil && !slices.ContainsFunc(state.Objects.Sorted(), func(entry *engine.Entry) bool { return entry.Refused.Reason != "" }) {
			continue
		}
		wanted := kube.TextAt(s.checker.object(l).Tree, "spec", "class")
		claims := slices.DeleteFunc(slices.Clone(s.hub.Objects()), func(object *model.Object) bool {
			w, class := s.checker.works[object.UID], kube.TextAt(object.Tree, "spec", "storageClassName")
			return w == nil || w.life.key != l.key || class == "" || class == wanted || object.Terminating()
		})
		for _, claim := range claims {
			s.user(s.hub).Remove(claim, metav1.DeletePropagationBackground)
		}
		if len(claims) > 0 {
			s.request(l, events.Request{Action: events.ActionRetry})
			return true
		}
	}
	return false
}

// freeJobs takes the finalizers off each deleted Job that a user has made Reckon lose sight of.
func (s *simulation) freeJobs() (helped bool) {
	for _, object := range s.hub.Objects() {
		if w := s.checker.works[object.UID]; w != nil && w.stripped && w.excused != "" && object.Terminating() && object.Key.Kind == "Job" {
			err := s.user(s.hub).Edit(object, func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "finalizers") })
			helped = helped || err == nil
		}
	}
	return helped
}

func hasBrokenImage(workload *model.Object) bool {
	return slices.ContainsFunc(kube.ListAt(workload.Tree, "spec", "template", "spec", "containers"), func(container any) bool {
		return kube.TextAt(container, "image") == brokenImage
	})
}
