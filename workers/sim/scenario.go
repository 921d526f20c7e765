package sim

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// ScenarioReport is the outcome of one scenario.
type ScenarioReport struct {
	Name     string `json:"name"`
	Workflow string `json:"workflow"`
	document.Location
	// Seeds is how many were played with faults, up to and including one that failed. Faults counts each kind.
	Seeds   int              `json:"seeds"`
	Faults  map[string]int   `json:"faults"`
	Failure *ScenarioFailure `json:"failure,omitempty"`
}

// ScenarioFailure is the first step of a scenario that did not go as written.
type ScenarioFailure struct {
	// Seed is nil if it failed with no faults.
	Seed *uint64 `json:"seed,omitempty"`
	// Step counts from 0, and Line is that step's.
	Step       int        `json:"step"`
	Line       int        `json:"line,omitempty"`
	Mismatches []Mismatch `json:"mismatches"`
	Story      []Line     `json:"story"`
}

// Mismatch is one thing that is not as expected.
type Mismatch struct {
	Expected string `json:"expected"`
	Got      string `json:"got"`
}

// RunScenario plays a scenario with no faults, and then with those of each seed, until it fails or ctx ends.
// The documents are those that it was checked against.
func RunScenario(ctx context.Context, documents []document.Document, written *scenario.Scenario, options Options) (ScenarioReport, error) {
	report := ScenarioReport{Name: written.Name, Workflow: written.Workflow, Location: written.Location, Faults: map[string]int{}}
	runners := newRunners(nil, options)
	defer closeRunners(runners)
	prepared, err := prepareScenario(runners[0], documents, written)
	if err != nil {
		return report, err
	}
	prepared.template.helm = options.Helm
	plain := prepared.play(runners[0], 0, nil, false)
	if plain.failure != nil {
		report.Failure = plain.explain(prepared.play(runners[0], 0, nil, true))
		return report, nil
	}
	if !slices.ContainsFunc(written.Steps, touchesWorkflow) {
		// Most seeds can then do without the Workflow controller, which costs more than all the rest.
		prepared.template.seen = plain.suite.seen
		prepared.template.divideBuckets()
	}
	playSeed := func(r *runner, seed uint64) *played {
		p := prepared.play(r, seed, plain.drawFaults(seed), false)
		return &played{counts: p.counts, failure: p.failure}
	}
	options.Progress = nil
	seeds, failed, err := playInOrder(ctx, runners, options, Counts{Faults: report.Faults}, playSeed)
	if seed := options.FirstSeed + uint64(seeds-1); failed != nil {
		report.Failure = prepared.explainSeed(runners[0], seed, plain.drawFaults(seed))
	}
	report.Seeds = seeds
	return report, err
}

func touchesWorkflow(step scenario.Step) bool {
	return slices.ContainsFunc(step.Apply, func(object scenario.Object) bool { return object.Revision != nil }) ||
		step.Request != nil && step.Request.Workflow != "" || step.Delete != nil && step.Delete.Kind == kubenames.WorkflowKind.Kind
}

// preparedScenario is a scenario with a suite of its own. It is safe for concurrent use.
type preparedScenario struct {
	*scenario.Scenario
	template    *Suite
	instanceKey model.Key
	// lateTargets have a cluster from the start, and a Target only once a step applies it.
	lateTargets []*given
}

func prepareScenario(r *runner, documents []document.Document, written *scenario.Scenario) (*preparedScenario, error) {
	added := newWorkflows(documents, written)
	s, err := sortDocuments(slices.Concat(documents, added))
	if err != nil {
		return nil, err
	}
	s.documents = s.documents[:len(s.documents)-len(added)] // so that only those of the files are installed
	p := &preparedScenario{Scenario: written, template: s}
	for _, object := range written.Applied() {
		p.prepareFor(object)
	}
	for _, revision := range slices.Concat(s.revisions, s.applied) {
		s.makeUpFor(revision)
	}
	p.instanceKey = keyIn(s.kinds, written.Instance, defaultNamespace)
	// Other instances would get in its way, so only those stay that it may need.
	needed := slices.DeleteFunc(s.instances, func(g *given) bool { return !s.uses(g.key) })
	s.instances = nil
	s.fixtures = slices.DeleteFunc(append(s.fixtures, needed...), func(g *given) bool { return g.key == p.instanceKey })
	r.suite = s
	return p, s.install(r)
}

// newWorkflows gives the first text of each Workflow that a step applies and the files lack.
func newWorkflows(documents []document.Document, written *scenario.Scenario) (added []document.Document) {
	for _, object := range written.Applied() {
		isSame := func(doc document.Document) bool { return workflow.IsWorkflow(doc) && doc.Name == object.Name }
		if object.Revision != nil && !slices.ContainsFunc(slices.Concat(documents, added), isSame) {
			added = append(added, object.Document)
		}
	}
	return added
}

// prepareFor sees to what cannot be added once a simulation has started: kinds, watches and clusters.
func (p *preparedScenario) prepareFor(object scenario.Object) {
	s, kind := p.template, nameOf(object.Object).Kind
	s.kinds.Serve(kind, true)
	if kind == kubenames.TargetKind {
		if target := s.add(object.Object); target != nil {
			p.lateTargets = append(p.lateTargets, target)
		}
	}
	revision := object.Revision
	if revision == nil {
		return
	}
	s.applied = append(s.applied, revision)
	s.editions = append(s.editions, &edition{workflow: revision.Name, spec: kube.MapAt(object.Object, "spec"), revision: revision})
	for _, kind := range kindsOf(revision) {
		s.kinds.Serve(kind, true)
	}
	// The checker finds incarnations by the first revision's selector, which the edit may widen.
	i := slices.IndexFunc(s.revisions, func(first *workflow.Revision) bool { return first.Name == revision.Name })
	if s.revisions[i].Selector.String() != revision.Selector.String() {
		widened := *s.revisions[i]
		widened.Selector = labels.Everything()
		s.revisions[i] = &widened
	}
}

// uses reports whether any workflow uses objects of a key's kind.
func (s *Suite) uses(key model.Key) bool {
	return slices.ContainsFunc(slices.Concat(s.revisions, s.applied), func(revision *workflow.Revision) bool {
		return slices.ContainsFunc(revision.Uses, func(use *workflow.Use) bool { return use.Kind.Kind == key.Kind && use.Kind.Group == key.Group })
	})
}
