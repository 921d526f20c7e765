package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	reckonGroup      = "reckon.dev"
	defaultNamespace = "default"
	// maxEdits bounds the edits of one object, each of which is tried out before any seed.
	maxEdits = 8
	// maxMadeUp bounds the instances that are made up for each one's uses, since a kind may use its own.
	maxMadeUp = 16
)

// given is an object that a user brings: an instance, or something that instances need.
type given struct {
	key      model.Key
	manifest map[string]any
	// edits are those after which every instance becomes ready again, and the mistakes that users take back.
	edits []edit
}

// Suite is a set of workflows with all that a seed needs to exercise them. It is safe for concurrent use.
type Suite struct {
	// Assumptions says what had to be made up, or could not be tried.
	Assumptions []string

	// design is nil unless the suite was generated.
	design *design
	// fleet is set in its place for a seed about rollouts.
	fleet *fleetDesign
	// helm renders the charts of a suite that was not generated.
	helm      charts.Helm
	documents []document.Document
	revisions []*workflow.Revision
	// applied are those that the steps of a scenario bring.
	applied []*workflow.Revision
	// editions are the revisions of the files, and the others that an edit of a Workflow may bring.
	editions  []*edition
	instances []*given
	// fixtures are the other objects, namespaces first.
	fixtures []*given
	targets  []*given
	// statuses are those that the user supplied, and outputs go by plan and step.
	statuses map[[2]string]map[string]any
	outputs  map[string]any

	// kinds serves every kind in play, and start is the hub once the Workflows are ready.
	kinds *model.Cluster
	start model.Snapshot
	// instanceBuckets leaves out the Workflows' own buckets, unless anything else was seen in them.
	instanceBuckets []uint8
	seen            [events.Buckets]bool
}

// Prepare sorts documents into workflows, instances, other objects and supplied statuses, and
// makes up what is missing. The error is a [document.Problems] if a workflow does not compile.
// Helm is as in [Options].
func Prepare(documents []document.Document, helm charts.Helm) (*Suite, error) {
	s, err := gather(documents)
	if err != nil {
		return nil, err
	}
	s.helm = helm
	return s, s.calibrate()
}

func gather(documents []document.Document) (*Suite, error) {
	s, err := sortDocuments(documents)
	if err != nil {
		return nil, err
	}
	return s, s.makeUpTheRest()
}

func sortDocuments(documents []document.Document) (*Suite, error) {
	s := &Suite{statuses: map[[2]string]map[string]any{}, outputs: map[string]any{}}
	var problems document.Problems
	for _, doc := range documents {
		if !workflow.IsWorkflow(doc) {
			continue
		}
		first := newEdition(doc, "")
		revision := first.revision
		problems = append(problems, first.problems.Errors()...)
		if revision == nil {
			continue
		}
		if slices.ContainsFunc(s.revisions, func(other *workflow.Revision) bool { return other.Name == revision.Name }) {
			problems = append(problems, doc.Problem(document.Path{"metadata", "name"}, "two Workflows have this name; test one of them at a time"))
		}
		s.documents, s.revisions, s.editions = append(s.documents, doc), append(s.revisions, revision), append(s.editions, first)
	}
	if len(problems) > 0 {
		return nil, problems
	}
	if len(s.revisions) == 0 {
		return nil, errors.New("there is no Workflow in these files")
	}
	s.serveKinds(documents)
	for _, doc := range documents {
		if problem := s.take(doc); problem != "" {
			return nil, document.Problems{doc.Problem(nil, problem)}
		}
	}
	return s, nil
}

func nameOf(manifest map[string]any) kube.Name {
	kind := kube.Kind{Version: kube.TextAt(manifest, "apiVersion"), Kind: kube.TextAt(manifest, "kind")}
	if group, version, grouped := strings.Cut(kind.Version, "/"); grouped {
		kind.Group, kind.Version = group, version
	}
	return kube.Name{Kind: kind, Namespace: kube.TextAt(manifest, "metadata", "namespace"), Name: kube.TextAt(manifest, "metadata", "name")}
}

func (s *Suite) serveKinds(documents []document.Document) {
	s.kinds = model.NewCluster(0, epochTime)
	crds := []map[string]any{workflow.WorkflowCRD(), workflow.TargetCRD()}
	for _, revision := range s.revisions {
		if !revision.Attached {
			crds = append(crds, revision.CRD())
		}
	}
	inFiles := where(documents, func(doc document.Document) bool { return doc.Kind == "CustomResourceDefinition" })
	for _, doc := range inFiles {
		crds = append(crds, doc.Object)
	}
	for _, crd := range crds {
		s.kinds.Define(crd)
	}
	for _, doc := range inFiles {
		s.storeCRD(doc)
	}
	for _, revision := range s.revisions {
		for _, kind := range kindsOf(revision) {
			if s.kinds.Serve(kind, true) {
				s.assume("%s is served and namespaced; add its CRD to the files if it is not", kind)
			}
		}
	}
}

// storeCRD lets Reckon read a CRD from the files, unless it may be Reckon's own to make.
func (s *Suite) storeCRD(crd document.Document) {
	name := nameOf(crd.Object)
	defined := model.Key{Group: kube.TextAt(crd.Object, "spec", "group"), Kind: kube.TextAt(crd.Object, "spec", "names", "kind")}
	if s.names(name.Kind) || s.defines(defined) || defined.Group == reckonGroup {
		return
	}
	// One that cannot be stored, as for a second of its name, still serves its kind.
	_, _ = model.Client{Cluster: s.kinds}.Insert(model.Key{Group: name.Group, Kind: crd.Kind, Name: crd.Name}, model.Clone(crd.Object))
}

func (s *Suite) assume(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Assumptions, text) {
		s.Assumptions = append(s.Assumptions, text)
	}
}

func (s *Suite) take(doc document.Document) (problem string) {
	name := nameOf(doc.Object)
	switch {
	case workflow.IsWorkflow(doc), scenario.Is(doc), doc.Kind == "CustomResourceDefinition", doc.Kind == "Kustomization":
	case name.Group == reckonGroup && doc.Kind == "Outputs":
		for plan, steps := range kube.MapAt(doc.Object, "outputs") {
			for step, output := range kube.MapAt(steps) {
				model.Set(s.outputs, output, plan, step)
			}
		}
	case name.Name == "" && kube.MapAt(doc.Object, "status") != nil:
		hasCharts := slices.ContainsFunc(s.revisions, func(revision *workflow.Revision) bool { return revision.Needs().Charts() })
		if !s.names(name.Kind) && !hasCharts {
			return fmt.Sprintf("no workflow makes or uses a %s of %s, so this status would never be given; check its kind and apiVersion", doc.Kind, name.APIVersion())
		}
		s.statuses[[2]string{name.Group, doc.Kind}] = kube.MapAt(doc.Object, "status")
	case name.Name == "" || doc.Kind == "":
		return "this needs a kind and a metadata.name; or, to supply the status of a kind, a status and no name"
	default:
		s.kinds.Serve(name.Kind, true)
		s.add(doc.Object)
	}
	return ""
}

// names reports whether a workflow names a kind, in any version.
func (s *Suite) names(kind kube.Kind) bool {
	return slices.ContainsFunc(s.revisions, func(revision *workflow.Revision) bool {
		return slices.ContainsFunc(kindsOf(revision), func(other kube.Kind) bool { return other.Group == kind.Group && other.Kind == kind.Kind })
	})
}

func kindsOf(revision *workflow.Revision) []kube.Kind {
	needs := revision.Needs()
	return slices.Concat([]kube.Kind{revision.Kind}, needs.Used, needs.Children, needs.RemoteChildren)
}

// add takes an object in, unless there is one with its name.
func (s *Suite) add(manifest map[string]any) *given {
	name := nameOf(manifest)
	name.Namespace = cmp.Or(name.Namespace, defaultNamespace)
	key, _ := s.kinds.KeyOf(name)
	if s.find(key) != nil {
		return nil
	}
	g := &given{key: key, manifest: model.Clone(manifest)}
	s.kinds.Default(key, g.manifest)
	if key.Namespace != "" {
		s.add(manifestOf("v1", "Namespace", key.Namespace, tree{}))
	}
	switch {
	case key.Group == reckonGroup && key.Kind == "Target":
		s.targets = append(s.targets, g)
	case len(s.managers(g)) > 0:
		s.instances = append(s.instances, g)
	case key.Kind == "Namespace":
		s.fixtures = slices.Insert(s.fixtures, 0, g)
	default:
		s.fixtures = append(s.fixtures, g)
	}
	return g
}

func (s *Suite) givens() []*given { return slices.Concat(s.fixtures, s.instances) }

func (s *Suite) find(key model.Key) *given {
	return firstOf(slices.Concat(s.givens(), s.targets), func(g *given) bool { return g.key == key })
}

func (s *Suite) managers(g *given) []*workflow.Revision {
	object := &model.Object{Key: g.key, Metadata: kube.Metadata{Labels: labelsOf(g.manifest)}}
	return where(s.revisions, func(revision *workflow.Revision) bool { return manages(revision, object) })
}

func selects(selector labels.Selector, manifest map[string]any) bool {
	return selector.Matches(labels.Set(labelsOf(manifest)))
}

func labelsOf(manifest map[string]any) map[string]string {
	found := map[string]string{}
	for name, value := range kube.MapAt(manifest, "metadata", "labels") {
		found[name] = kube.TextAt(value)
	}
	return found
}
