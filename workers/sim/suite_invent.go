package sim

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// makeUpFor gives a revision the targets and the outputs that the files lack.
func (s *Suite) makeUpFor(revision *workflow.Revision) {
	s.makeUpForCharts(revision)
	for _, resource := range revision.Resources {
		s.makeUpTargets(resource)
	}
	for plan, steps := range guessOutputs(revision) {
		for step, output := range kube.MapAt(steps) {
			if kube.ValueAt(s.outputs, plan, step) == nil {
				model.Set(s.outputs, guessed{output}, plan, step)
			}
		}
	}
}

func (s *Suite) makeUpTheRest() error {
	for _, revision := range s.revisions {
		s.makeUpFor(revision)
	}
	if len(s.instances) == 0 {
		for _, revision := range s.revisions {
			if !s.madeByAnother(revision) {
				g := s.add(s.invent(revision.Kind, defaultNamespace, strings.ToLower(revision.Kind.Kind)+"-a"))
				if g != nil {
					s.assume("the files have no instance, so %s was made up: %s", g.key, describeContent(g.manifest))
				}
			}
		}
	}
	// The list grows if a use is an instance too.
	for i, first := 0, len(s.instances); i < len(s.instances); i++ {
		s.makeUpUses(s.instances[i])
		if len(s.instances) > first*(1+maxMadeUp) {
			return fmt.Errorf("each %s that is made up uses yet another instance; add instances to the files whose uses are all there", s.instances[i].key.Kind)
		}
	}
	return nil
}

// guessed marks an output that the user did not supply.
type guessed struct{ value any }

// madeByAnother reports whether a workflow's instances come about as the children or uses of another's.
func (s *Suite) madeByAnother(revision *workflow.Revision) bool {
	return slices.ContainsFunc(s.revisions, func(other *workflow.Revision) bool {
		needs := other.Needs()
		return other != revision && !revision.Attached && slices.Contains(slices.Concat(needs.Children, needs.RemoteChildren), revision.Kind)
	})
}

// invent makes an object from its schema, and from what the workflows that manage its kind read of it.
func (s *Suite) invent(kind kube.Kind, namespace, name string) map[string]any {
	manifest := map[string]any{"apiVersion": kind.APIVersion(), "kind": kind.Kind, "metadata": map[string]any{"name": name, "namespace": namespace}}
	if spec := kube.MapAt(s.kinds.Schema(kind), "properties", "spec"); spec != nil {
		manifest["spec"] = example(spec, name)
	}
	for _, revision := range s.revisions {
		if revision.Kind == kind && revision.Attached {
			matchSelector(manifest, revision.Selector)
			guessFields(manifest, settablePaths(revision.Reads("self")), nil, nil)
		}
	}
	return manifest
}

func settablePaths(paths document.Paths) document.Paths {
	return slices.DeleteFunc(slices.Clone(paths), func(path document.Path) bool { return len(path) == 0 || path[0] == "status" })
}

func matchSelector(manifest map[string]any, selector labels.Selector) {
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		switch requirement.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In:
			model.Set(manifest, requirement.Values().List()[0], "metadata", "labels", requirement.Key())
		case selection.Exists:
			model.Set(manifest, placeholder, "metadata", "labels", requirement.Key())
		}
	}
}

func (s *Suite) makeUpUses(instance *given) {
	for _, revision := range s.managers(instance) {
		for _, use := range revision.Uses {
			key, named := useKey(s.kinds, use, instance.manifest)
			if !named || use.Optional || s.find(key) != nil {
				continue
			}
			manifest := s.invent(use.Kind, key.Namespace, key.Name)
			scope := with(nil, map[string]any{"self": instance.manifest, use.ID: manifest})
			guessFields(manifest, revision.Reads(use.ID), use.ReadyWhen, func() bool {
				ready, _ := use.ReadyWhen.Bool(scope)
				return ready
			})
			s.add(manifest)
			s.assume("%s, which %s uses, is not in the files, so it was made up: %s", key, instance.key, describeContent(manifest))
		}
	}
}

func describeContent(manifest map[string]any) string {
	content := maps.Clone(manifest)
	for _, field := range []string{"apiVersion", "kind", "metadata"} {
		delete(content, field)
	}
	return compact(content)
}

// possibleEdits lists the changes to an object that some workflow would notice.
func (s *Suite) possibleEdits(g *given) []edit {
	var paths document.Paths
	for _, revision := range s.revisions {
		if slices.Contains(s.managers(g), revision) {
			if !revision.Attached {
				paths = append(paths, document.Path{"spec"})
			}
			paths = append(paths, revision.Reads("self")...)
		}
		for _, use := range revision.Uses {
			if use.Kind.Kind == g.key.Kind && use.Kind.Group == g.key.Group {
				paths = append(paths, revision.Reads(use.ID)...)
			}
		}
	}
	var edits []edit
	for _, path := range settablePaths(paths) {
		if path[0] == "metadata" && len(path) < 3 || path[0] == "kind" || path[0] == "apiVersion" {
			continue
		}
		schema := s.kinds.Schema(g.key.Request().Kind)
		for _, step := range path {
			schema = kube.MapAt(schema, "properties", step)
		}
		value, _ := path.Get(g.manifest)
		for _, e := range editsOf(path, value, schema) {
			if !slices.ContainsFunc(edits, func(other edit) bool { return slices.Equal(other.path, e.path) }) {
				edits = append(edits, e)
			}
		}
	}
	return edits[:min(len(edits), maxEdits)]
}
