package authoring

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/engine/authoring/admission"
	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Bundle is a set of documents that have been checked together.
type Bundle struct {
	// Revisions holds the workflows that compile, and Workflows counts them all.
	Revisions []*workflow.Revision
	Workflows int
	// Sources holds the document of each revision.
	Sources  []document.Document
	Problems document.Problems

	objects, scenarios []document.Document
	schemas            workflow.Schemas
	custom             admission.Validators
	// defined has the kind of each revision apart, since the files may hold several revisions of one kind.
	defined map[*workflow.Revision]admission.Validators
}

// Kinds gives the kinds whose schemas Lint could use.
func Kinds(documents []document.Document) []kube.Kind {
	var kinds []kube.Kind
	for _, doc := range documents {
		for _, kind := range workflow.Kinds(doc) {
			if meantAsWorkflow(doc) && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	for _, doc := range documents {
		group, _ := document.Path{"spec", "defines", "group"}.Get(doc.Object)
		if group == nil {
			continue
		}
		for _, object := range documents {
			if kind := kindOf(object); group == kind.Group && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
}

func kindOf(d document.Document) kube.Kind {
	return kube.Kind(schema.FromAPIVersionAndKind(d.APIVersion, d.Kind))
}

// meantAsWorkflow lets a mistyped apiVersion or kind be reported, where it would otherwise hide the whole document.
func meantAsWorkflow(d document.Document) bool {
	_, defines := document.Path{"spec", "defines"}.Get(d.Object)
	_, attaches := document.Path{"spec", "attachesTo"}.Get(d.Object)
	looksRight := strings.EqualFold(d.Kind, "Workflow") || strings.HasPrefix(d.APIVersion, "reckon.dev/")
	return workflow.IsWorkflow(d) || looksRight && (defines || attaches)
}

// Lint checks every Workflow among the documents, and every instance of a kind that they define. Beside the known
// schemas, it uses those of the CRDs and Workflows among the documents.
func Lint(documents []document.Document, known workflow.Schemas) *Bundle {
	b := &Bundle{schemas: workflow.Schemas{}, custom: admission.Validators{}, defined: map[*workflow.Revision]admission.Validators{}}
	maps.Copy(b.schemas, known)
	for _, doc := range documents {
		if meantAsWorkflow(doc) {
			b.addCRD(workflow.DefinedCRD(doc))
			continue
		}
		if scenario.Is(doc) {
			b.scenarios = append(b.scenarios, doc)
			continue
		}
		b.objects = append(b.objects, doc)
		if doc.Kind == "CustomResourceDefinition" {
			b.addCRD(doc.Object)
		}
	}
	for _, doc := range documents {
		if meantAsWorkflow(doc) {
			b.lintWorkflow(doc)
		}
	}
	for _, object := range b.objects {
		b.Problems = append(b.Problems, b.lintObject(object)...)
	}
	return b
}

func (b *Bundle) addCRD(crd map[string]any) {
	maps.Copy(b.schemas, workflow.SchemasOfCRD(crd))
	b.custom.Add(crd)
}

func (b *Bundle) lintWorkflow(doc document.Document) {
	b.Workflows++
	revision, problems := workflow.Compile(doc, b.schemas)
	if revision != nil {
		b.Revisions = append(b.Revisions, revision)
		b.Sources = append(b.Sources, doc)
		b.defined[revision] = admission.Validators{}
		b.defined[revision].Add(revision.CRD())
	}
	problems = append(problems, b.admitWorkflow(doc, revision)...)
	problems.Sort()
	b.Problems = append(b.Problems, problems...)
}

// lintObject passes an instance that suits any of the revisions given for its kind.
func (b *Bundle) lintObject(object document.Document) document.Problems {
	isKro := object.Kind == "ResourceGraphDefinition"
	if isKro && b.Workflows == 0 {
		return document.Problems{object.Problem(document.Path{"kind"}, "this is a kro definition; convert it with reckon import")}
	}
	if !isKro && b.schemas[kindOf(object)] == nil {
		if problems := b.warnMistypedKind(object); problems != nil {
			return problems
		}
	}
	var problems document.Problems
	for _, revision := range b.Revisions {
		if isKind(object, revision.Kind) {
			problems = b.admitInstance(object, revision)
			if problems.Errors() == nil {
				break
			}
		}
	}
	return problems
}

// warnMistypedKind warns of an object of an unknown kind in a group that a workflow defines: most likely a mistyped instance.
func (b *Bundle) warnMistypedKind(object document.Document) document.Problems {
	var defined []string
	for _, revision := range b.Revisions {
		if !revision.Attached && revision.Kind.Group == kindOf(object).Group {
			defined = append(defined, revision.Kind.String())
		}
	}
	if defined == nil {
		return nil
	}
	problem := object.Problem(document.Path{"kind"},
		fmt.Sprintf("%s is not known, so this object is not checked; the files define %s", kindOf(object), strings.Join(defined, ", ")))
	problem.Warning = true
	return document.Problems{problem}
}

func isKind(d document.Document, kind kube.Kind) bool {
	return d.APIVersion == kind.APIVersion() && d.Kind == kind.Kind
}
