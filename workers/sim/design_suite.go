package sim

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

func documentOf(manifest tree) document.Document {
	return document.Document{
		APIVersion: kube.TextAt(manifest, "apiVersion"), Kind: kube.TextAt(manifest, "kind"), Name: kube.TextAt(manifest, "metadata", "name"), Object: manifest,
	}
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// suite needs no trial runs, since it is known which edits of a design work and which are mistakes.
func (d *design) suite(r *runner) (*Suite, error) {
	var documents []document.Document
	for _, manifest := range d.manifests() {
		documents = append(documents, documentOf(manifest))
	}
	s, err := gather(documents)
	if err != nil {
		return nil, err
	}
	s.design, r.suite = d, s
	s.statuses[[2]string{designGroup, "Widget"}] = tree{"conditions": list{tree{"type": "Ready", "status": "True"}}}
	if err := s.install(r); err != nil {
		return nil, err
	}
	for _, e := range d.edits {
		if err := s.addDesignedEdition(e); err != nil {
			return nil, err
		}
	}
	for _, g := range s.givens() {
		g.edits = d.editsOf(g, string(s.revisions[0].Bytes()))
	}
	if !d.has(anInstance) { // whose buckets are not known in advance
		s.divideBuckets()
	}
	return s, nil
}

func (s *Suite) addDesignedEdition(e editDesign) error {
	after, words := s.design.edited(e)
	if after == nil {
		return nil
	}
	doc := documentOf(after.workflow())
	if s.editionIn(doc.Object) != nil {
		return nil
	}
	added := newEdition(doc, words)
	added.harmless = e.sort == reword
	if added.revision == nil && e.sort != misspell {
		return fmt.Errorf("once %s: %w", words, added.problems.Errors())
	}
	for _, r := range after.resources {
		if after.annotated && r.sort != aJob {
			added.marked = append(added.marked, r.id)
		}
	}
	s.editions = append(s.editions, added)
	return nil
}

// editsOf lists the edits of an object that a Workflow with this text would notice.
func (d *design) editsOf(g *given, text string) []edit {
	switch g.key.Kind {
	case "ConfigMap":
		return []edit{{path: document.Path{"data", "tier"}, value: "silver"}}
	case "Secret":
		return []edit{{path: document.Path{"data", "token"}, value: encoded("second-token")}}
	case "Namespace":
		return nil
	}
	spec := func(field string, value any, mistake bool) edit {
		return edit{path: document.Path{"spec", field}, value: value, mistake: mistake}
	}
	stuck := slices.ContainsFunc(d.resources, func(r resourceDesign) bool { return r.classed && !r.replace })
	edits := []edit{
		spec("value", "two", false), spec("image", "app:2", false), spec("image", brokenImage, true), spec("enabled", false, false),
		spec("items", list{"x"}, false), spec("class", "fast", stuck), spec("alias", "other", false),
	}
	if d.use == ownChildUse {
		edits = append(edits, spec("value", loopingValue, true))
	}
	for _, r := range d.resources {
		if r.sort == aConfigMap && !r.aliased && !r.forEach {
			edits = append(edits, spec("alias", r.name, true))
		}
	}
	return slices.DeleteFunc(edits, func(e edit) bool { return e.path[1] != "value" && !strings.Contains(text, e.path.String()) })
}
