package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// SourceTemplate is one object, written out with expressions in it.
const SourceTemplate Source = "template"

var templateSource = &sourceSpec{
	name:    SourceTemplate,
	body:    schema.AnyObject().Describe("The object, with ${expressions} in it. Its apiVersion and kind are literal."),
	kind:    templateKind,
	compile: compileTemplate,
}

func templateKind(c *compiler, template document.Node) kube.Kind {
	for _, key := range []string{"apiVersion", "kind"} {
		if field := template.Get(key); template.IsObject() && document.TypeOf(field.Value) != document.TypeString {
			c.Errorf(field, "is required, as text")
		}
	}
	return c.kindAt(template)
}

func compileTemplate(c *compiler, template document.Node, r *Resource, at site) {
	if metadata := template.Get("metadata"); template.IsObject() && document.TypeOf(metadata.Value) != document.TypeString && !metadata.Get("name").Present() {
		c.Errorf(metadata.Get("name"), "is required")
	}
	r.Kinds = []kube.Kind{c.objects[r.ID].kind}
	r.Template = c.template(template, at.making(r.Kinds...))
}
