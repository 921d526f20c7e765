package sim

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// makeUpTargets gives two targets to a resource that selects none of those in the files.
func (s *Suite) makeUpTargets(resource *workflow.Resource) {
	if resource.Targets == nil || slices.ContainsFunc(s.targets, func(target *given) bool { return selects(resource.Targets, target.manifest) }) {
		return
	}
	for range 2 {
		name := "edge-" + string(rune('a'+len(s.targets)))
		manifest := map[string]any{"apiVersion": reckonGroup + "/v1alpha1", "kind": "Target", "metadata": map[string]any{"name": name}}
		matchSelector(manifest, resource.Targets)
		s.add(manifest)
		s.assume("there is a Target/%s with the labels %s", name, compact(labelsOf(manifest)))
	}
}

func (s *site) identity() string {
	return s.Find(model.Key{Kind: "Namespace", Name: "kube-system"}).UID
}

// agentLink carries a worker's request to the process that also watches the target.
type agentLink struct{ *process }

// Exchange runs the request as a task of the agent's, which goes on if the worker dies.
func (l agentLink) Exchange(ctx context.Context, target string, request fleet.Request, confirm executor.Confirm) (fleet.Reply, error) {
	l.beginCall(ctx, "reach", phrase(target))
	l.yield()
	i := slices.IndexFunc(l.processes, func(p *process) bool { return !p.dead && p.site != nil && p.site.name == target })
	if i < 0 || l.processes[i].site.cutOff > 0 {
		return fleet.Reply{}, fleet.ErrNoAgent
	}
	agent, asker := l.processes[i], l.current
	var reply fleet.Reply
	answered := false
	asker.children = 1
	l.spawn(agent, func() {
		defer func() { asker.children = 0 }()
		l.current.order = request.Order
		responder := fleet.Responder{
			Cluster:  agent.site.identity(),
			Executor: &executor.Executor{Cluster: agent.cluster(agent.site), Redactor: redactor, Random: l.entropy, Helm: agent.helm(agent.site), Namespace: ownNamespace},
		}
		reply = responder.Respond(ctx, request, func(ctx context.Context) (bool, error) {
			if l.dead || l.paused {
				return false, errUnavailable
			}
			return confirm(ctx)
		})
		answered = true
	})
	l.yield()
	if !answered {
		return fleet.Reply{}, context.DeadlineExceeded
	}
	return reply, nil
}

// reportTargets keeps each Target's status in step with its agent.
func (s *simulation) reportTargets() {
	for i := range s.suite.targets {
		s.reportTarget(i)
	}
}

func (s *simulation) reportTarget(i int) {
	target := s.suite.targets[i]
	s.create(target, nil)
	remote, ready := s.sites[i+1], "True"
	if remote.cutOff > 0 {
		ready = "False"
	}
	model.Client{Cluster: s.hub.Cluster, Actor: "liveness"}.SetStatus(s.hub.Find(target.key), map[string]any{
		"cluster":    remote.identity(),
		"conditions": []any{map[string]any{"type": "Ready", "status": ready}},
	})
}

// cutOffTarget makes a cluster unreachable for a while. The hub notices only later, or not at all.
func (s *simulation) cutOffTarget(random *rand.Rand) bool {
	remote, ok := pick(random, s.sites[1:])
	if !ok {
		return false
	}
	remote.cutOff++
	remote.wasCutOff = true
	s.strike(faultCutOff, "%s cannot be reached", remote.name)
	s.after(random, s.reportTargets)
	s.after(random, func() {
		remote.cutOff--
		s.tell(faultActor, "%s can be reached again", remote.name)
		s.reportTargets()
	})
	return true
}

func (s *simulation) relabelTarget(random *rand.Rand) bool {
	target, object := s.present(s.suite.targets, random)
	if target == nil {
		return false
	}
	s.sites[1+slices.Index(s.suite.targets, target)].wasDeselected = true
	return s.user(s.hub).Edit(object, func(tree map[string]any) {
		if delete(kube.MapAt(tree, "metadata"), "labels"); len(object.Labels) == 0 {
			model.Set(tree, kube.ValueAt(model.Clone(target.manifest), "metadata", "labels"), "metadata", "labels")
		}
	}) == nil
}
