package sim

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// editionAnnotation is all that an edited Workflow adds to its resources, so each object shows which revision made it.
const editionAnnotation = "sim.reckon.dev/edition"

// edition is one text of a Workflow.
type edition struct {
	workflow string
	spec     map[string]any
	// revision is nil if it does not compile.
	revision *workflow.Revision
	problems document.Problems
	// marked has the ids of the resources that bear editionAnnotation.
	marked []string
	// words says how it differs from the first, and harmless that only a description does.
	words    string
	harmless bool
}

func newEdition(doc document.Document, words string) *edition {
	revision, problems := workflow.Compile(doc, nil)
	return &edition{workflow: doc.Name, spec: kube.MapAt(doc.Object, "spec"), revision: revision, problems: problems, words: words}
}

// policies gives a resource's deletion field as it is written, or nothing if there is no such resource.
func (e *edition) policies(id string) []string {
	for _, resource := range kube.ListAt(e.spec, "resources") {
		if kube.TextAt(resource, "id") == id {
			return []string{kube.TextAt(resource, "deletion")}
		}
	}
	return nil
}

func workflowKey(name string) model.Key {
	return model.Key{Group: reckonGroup, Kind: kubenames.WorkflowKind.Kind, Name: name}
}

// secondEdition gives nil if no resource has a place for the annotation.
func secondEdition(doc document.Document) *edition {
	doc.Object = model.Clone(doc.Object)
	var marked []string
	for _, resource := range kube.ListAt(doc.Object, "spec", "resources") {
		metadata := kube.MapAt(resource, "template", "metadata")
		if metadata != nil && (metadata["annotations"] == nil || kube.MapAt(metadata, "annotations") != nil) && kube.TextAt(resource, "template", "kind") != "Job" {
			model.Set(metadata, "2", "annotations", editionAnnotation)
			marked = append(marked, kube.TextAt(resource, "id"))
		}
	}
	second := newEdition(doc, "its resources get an annotation")
	second.marked = marked
	if second.revision == nil || marked == nil {
		return nil
	}
	return second
}

func (s *Suite) edition(matches func(*edition) bool) *edition { return firstOf(s.editions, matches) }

// editionsOf gives the editions that an incarnation may have run.
func (c *checker) editionsOf(l *life) []*edition {
	return where(c.suite.editions, func(e *edition) bool {
		return e.workflow == l.revision.Name && (e.revision == l.revision || c.tried[e])
	})
}

// currentEditions leaves out those that were outgrown.
func (c *checker) currentEditions(l *life) []*edition {
	return where(c.editionsOf(l), func(e *edition) bool { return !c.outgrown[e] })
}

// anyStep looks through the steps of those editions.
func (c *checker) anyStep(l *life, matches func(*workflow.Plan, *workflow.Step) bool) bool {
	for _, e := range c.editionsOf(l) {
		for _, plan := range e.revision.Plans {
			if slices.ContainsFunc(plan.Steps, func(step *workflow.Step) bool { return matches(plan, step) }) {
				return true
			}
		}
	}
	return false
}

func (c *checker) noteEdition(object *model.Object) {
	if object.Key == workflowKey(object.Name) {
		e := c.suite.editionWith(kube.TextAt(object.Tree, "status", "revision"))
		c.tried[e], c.outgrown[e] = true, false
	}
}

func (s *Suite) editionWith(hash string) *edition {
	return s.edition(func(e *edition) bool { return e.revision != nil && e.revision.Hash == hash })
}

func (s *Suite) revision(hash string) *workflow.Revision {
	if e := s.editionWith(hash); e != nil {
		return e.revision
	}
	return nil
}

// load and compile spare each new worker from compiling the revisions again.
func (s *Suite) load(data []byte) (*workflow.Revision, error) {
	if e := s.edition(func(e *edition) bool { return e.revision != nil && bytes.Equal(e.revision.Bytes(), data) }); e != nil {
		return e.revision, nil
	}
	return nil, errors.New("the revision is none of those under test")
}

func (s *Suite) compile(doc document.Document, schemas workflow.Schemas) (*workflow.Revision, document.Problems) {
	if e := s.editionIn(doc.Object); e != nil && e.workflow == kube.TextAt(doc.Object, "metadata", "name") {
		return e.revision, e.problems
	}
	return workflow.Compile(doc, schemas)
}

func (s *Suite) editionIn(object map[string]any) *edition {
	name, spec := kube.TextAt(object, "metadata", "name"), kube.MapAt(object, "spec")
	if s.fleet != nil && spec["formerly"] != nil {
		name, spec = s.revisions[0].Name, model.Clone(spec)
		delete(spec, "formerly")
	}
	return s.edition(func(e *edition) bool { return e.workflow == name && model.Equal(e.spec, spec) })
}

// inForce is the revision that a Workflow's status now names.
func (s *simulation) inForce(revision *workflow.Revision) *workflow.Revision {
	if object := s.findWorkflow(revision.Name); object != nil {
		return cmp.Or(s.suite.revision(kube.TextAt(object.Tree, "status", "revision")), revision)
	}
	return revision
}

// written is the text that a Workflow now has, or nil if it is gone.
func (s *simulation) written(name string) *edition {
	if object := s.findWorkflow(name); object != nil {
		return s.suite.editionIn(object.Tree)
	}
	return nil
}

// withdrawn reports whether an attached Workflow has been deleted.
func (s *simulation) withdrawn(revision *workflow.Revision) bool {
	if !revision.Attached {
		return false
	}
	object := s.findWorkflow(revision.Name)
	return object == nil || object.Terminating()
}

func (s *simulation) editWorkflow(random *rand.Rand) bool {
	revision, _ := pick(random, s.suite.revisions)
	return s.controlled && s.revise(revision, random)
}

// revise gives a Workflow another of its texts, if it has one.
func (s *simulation) revise(revision *workflow.Revision, random *rand.Rand) bool {
	current := s.written(revision.Name)
	next, ok := pick(random, slices.DeleteFunc(slices.Clone(s.suite.editions), func(e *edition) bool { return e.workflow != revision.Name || e == current }))
	return ok && current != nil && s.rewrite(next)
}

func (s *simulation) rewrite(e *edition) bool {
	s.checker.noteFleetEdit(e)
	s.checker.drafted[e] = true
	s.checker.noteSchemaEdit(e)
	s.tell(userActor, "edits Workflow/%s so that %s", e.workflow, cmp.Or(e.words, "it is as at first"))
	return s.user(s.hub).Edit(s.findWorkflow(e.workflow), func(tree map[string]any) {
		spec := model.Clone(e.spec)
		if formerly := kube.ListAt(tree, "spec", "formerly"); formerly != nil && s.suite.fleet != nil {
			spec["formerly"] = formerly
		}
		tree["spec"] = spec
	}) == nil
}

// allowBreaking accepts a revision that has stalled an instance, by the annotation with which its message ends.
func (s *simulation) allowBreaking() bool {
	for _, l := range s.checker.lives {
		awaited, object := s.reader.state(l.instance).Awaited, s.findWorkflow(l.revision.Name)
		_, hash, _ := strings.Cut(awaited.Message, events.AnnotationAllowBreaking+"=")
		if hash == "" || !s.checker.alive(l) || object == nil || object.Annotations[events.AnnotationAllowBreaking] == hash {
			continue
		}
		s.checker.allowedBreaking = true
		return s.user(s.hub).Edit(object, func(tree map[string]any) {
			model.Set(tree, hash, "metadata", "annotations", events.AnnotationAllowBreaking)
		}) == nil
	}
	return false
}

// deleteWorkflow leaves alone one that defines a kind, which would only wait for its instances.
func (s *simulation) deleteWorkflow(random *rand.Rand) bool {
	revision, _ := pick(random, s.suite.revisions)
	if !s.controlled || !revision.Attached {
		return false
	}
	if s.withdrawn(revision) {
		return s.mendWorkflows()
	}
	for _, l := range s.checker.lives {
		l.unselected = l.unselected || l.revision == revision
	}
	s.user(s.hub).Remove(s.findWorkflow(revision.Name), metav1.DeletePropagationBackground)
	return true
}

// addEditions keeps the second edition of each Workflow whose instances follow it there and back.
func (s *Suite) addEditions(r *runner) {
	for i, revision := range s.revisions {
		second := secondEdition(s.documents[i])
		if second == nil {
			continue
		}
		s.editions = append(s.editions, second)
		trial := r.open(0, false)
		trial.stopFaults()
		trial.becomeReady()
		for range 2 {
			trial.revise(revision, trial.random)
			trial.becomeReady()
			trial.checkReady()
		}
		trial.finish()
		if isDeadEnd(trial.failure) {
			s.editions = s.editions[:len(s.editions)-1]
			s.assume("Workflow/%s is never edited, since with an annotation added to its resources and no faults: %s", revision.Name, trial.failure.Message)
		}
	}
}

// runOf names a run.
type runOf struct {
	life   *life
	number int
}

// checkEdition fails if one run applies objects of two editions.
func (c *checker) checkEdition(l *life, command events.Command, object *model.Object) {
	if command.Run == 0 || command.Desired == nil || command.Desired.Hook != "" || object == nil || !c.ledgers.pending(l.instance, command) {
		return
	}
	second := c.suite.edition(func(e *edition) bool { return e.workflow == l.revision.Name && e.marked != nil })
	if second == nil || !slices.Contains(second.marked, command.Desired.Resource) {
		return
	}
	run, marked := runOf{l, command.Run}, bytes.Contains(command.Desired.Manifest, []byte(editionAnnotation))
	if earlier, known := c.marked[run]; known && earlier != marked {
		c.fail(oneRevision, "run %d of %s applied %s from another revision than it began with", command.Run, l.key, object.Key)
	}
	c.marked[run] = marked
}
