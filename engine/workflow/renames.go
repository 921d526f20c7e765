package workflow

import (
	"fmt"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const (
	fieldFormerly  = "formerly"
	maxFormerNames = 16
)

// FormerNames gives those that a Workflow's spec lists, whether or not it compiles. They are no part of a revision.
func FormerNames(doc document.Document) []string {
	var names []string
	for _, item := range doc.Root().Get("spec").Get(fieldFormerly).Items() {
		if len(validation.IsDNS1123Subdomain(item.Text())) == 0 && len(names) < maxFormerNames {
			names = append(names, item.Text())
		}
	}
	return names
}

func (c *compiler) checkFormerNames() {
	for _, item := range c.spec.Get(fieldFormerly).Items() {
		switch name, isText := item.Value.(string); {
		case !isText: // already reported
		case len(validation.IsDNS1123Subdomain(name)) > 0:
			c.Errorf(item, "%q cannot have been a Workflow's name", name)
		case name == c.revision.Name:
			c.Errorf(item, "%s is the Workflow's present name; put the new one in metadata.name", name)
		}
	}
}

// Named gives the revision that the same spec has under another name.
func (r *Revision) Named(name string) (*Revision, error) {
	if name == r.Name {
		return r, nil
	}
	value, err := document.DecodeJSON(r.data)
	object, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("reading revision %s: %w", r.Hash, err)
	}
	object["metadata"] = map[string]any{"name": name}
	data, err := document.EncodeJSON(object)
	if err != nil {
		return nil, err
	}
	return Load(data)
}

// Resembles reports whether two attached workflows look like one under two names: they
// select the same objects, and have the same spec or would always make the same object.
func (r *Revision) Resembles(other *Revision) bool {
	if !r.Attached || !other.Attached || r.Kind.Group != other.Kind.Group || r.Kind.Kind != other.Kind.Kind || r.Selector.String() != other.Selector.String() {
		return false
	}
	if renamed, err := r.Named(other.Name); err == nil && renamed.Hash == other.Hash {
		return true
	}
	own := r.certainObjects()
	return slices.ContainsFunc(other.certainObjects(), func(object string) bool { return slices.Contains(own, object) })
}

// certainObjects says how the revision identifies each object that it always makes, and that has a name of its own to give.
func (r *Revision) certainObjects() []string {
	var objects []string
	for _, resource := range r.Resources {
		n := document.Node{Value: r.resourceSources[resource.ID]}
		metadata := n.Get("template").Get("metadata")
		if name := metadata.Get("name").Text(); name != "" && resource.When == nil && resource.Targets == nil && !resource.Manual {
			definitions := []any{resource.Template.DefinitionsAt("metadata", "name"), resource.Template.DefinitionsAt("metadata", "namespace")}
			objects = append(objects, fmt.Sprintf("%q %q %q %v %v", n.Get("template").Get("kind").Text(), metadata.Get("namespace").Text(), name, n.Get("forEach").Value, definitions))
		}
	}
	return objects
}

// renameFields moves, in place, the values that an instance's spec has under former names.
func (r *Revision) renameFields(instance any) {
	if fields, ok := instance.(map[string]any); ok && r.defines != nil && r.defines.hasRenames {
		r.defines.schema.Properties["spec"].Rename(fields["spec"])
	}
}

// RenameFieldsFrom moves values to their present names in an instance that was recorded under another revision, or an unknown one if that is nil.
// If the other has renamed a field and this one has not, as when going back, the value returns to its old name.
func (r *Revision) RenameFieldsFrom(other *Revision, instance any) {
	if fields, ok := instance.(map[string]any); ok && other != nil && other.defines != nil && other.defines.hasRenames {
		r.Recall(other, fields, nil)
	}
	r.renameFields(instance)
}

// FieldRenames lists the fields of the spec that have a former name.
func (r *Revision) FieldRenames() []schema.Rename {
	if r.defines == nil {
		return nil
	}
	return r.defines.schema.Properties["spec"].Renames(document.Path{"spec"})
}

// UsesFormerName reports whether this revision has a field of its own under the name that another has given up.
func (r *Revision) UsesFormerName(rename schema.Rename) bool {
	if r.defines == nil {
		return false
	}
	object := r.defines.schema
	for _, name := range rename.Parent {
		object = object.Below(name)
	}
	return object != nil && object.Properties[rename.Former] != nil
}

// Recall gives an instance that was read under the newest revision's CRD, in place, the fields that only this revision
// has. Recorded is the instance as this revision last saw it, or nil. See [schema.Schema.Recall].
func (r *Revision) Recall(newest *Revision, instance map[string]any, recorded any) {
	if r.defines != nil && newest.defines != nil {
		spec, _ := document.Path{"spec"}.Get(recorded)
		r.defines.schema.Properties["spec"].Recall(newest.defines.schema.Properties["spec"], instance["spec"], spec)
	}
}

// withPresentNames rewrites text from an earlier revision so that it reads renamed fields by their present names.
func (r *Revision) withPresentNames(text string) string {
	if r.defines == nil || !r.defines.hasRenames {
		return text
	}
	return rewriteReads(text, `\b(?:self|previous)\.\??spec`, r.defines.schema.Properties["spec"])
}

func rewriteReads(text, parent string, object *schema.Schema) string {
	for _, name := range document.SortedKeys(object.Properties) {
		field := object.Properties[name]
		if field.Formerly != "" {
			text = regexp.MustCompile(`(`+parent+`\.\??)`+regexp.QuoteMeta(field.Formerly)+`\b`).ReplaceAllString(text, "${1}"+name)
		}
		text = rewriteReads(text, parent+`\.\??`+regexp.QuoteMeta(name), field)
	}
	return text
}
