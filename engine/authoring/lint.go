package authoring

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
)

// Bundle is a set of documents that have been checked together.
type Bundle struct {
	// Revisions holds the workflows that have no errors, and Workflows counts them all.
	Revisions []*workflow.Revision
	Workflows int
	// Sources holds the document of each revision.
	Sources  []workflow.Document
	Problems workflow.Problems

	objects []workflow.Document
	schemas workflow.Schemas
}

// Kinds gives the kinds whose schemas Lint could use.
func Kinds(documents []workflow.Document) []workflow.Kind {
	var kinds []workflow.Kind
	for _, document := range documents {
		for _, kind := range document.Kinds() {
			if meantAsWorkflow(document) && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	for _, document := range documents {
		group, _ := workflow.Path{"spec", "defines", "group"}.Get(document.Object)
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

func kindOf(d workflow.Document) workflow.Kind {
	return workflow.Kind(schema.FromAPIVersionAndKind(d.APIVersion, d.Kind))
}

// meantAsWorkflow lets a mistyped apiVersion or kind be reported, where it would otherwise hide the whole document.
func meantAsWorkflow(d workflow.Document) bool {
	_, defines := workflow.Path{"spec", "defines"}.Get(d.Object)
	_, attaches := workflow.Path{"spec", "attachesTo"}.Get(d.Object)
	looksRight := strings.EqualFold(d.Kind, "Workflow") || strings.HasPrefix(d.APIVersion, "reckon.dev/")
	return d.IsWorkflow() || looksRight && (defines || attaches)
}

// Lint checks every Workflow among the documents, and every instance of a kind that they define. Beside the known
// schemas, it uses those of the CRDs and Workflows among the documents.
func Lint(documents []workflow.Document, known workflow.Schemas) *Bundle {
	b := &Bundle{schemas: workflow.Schemas{}}
	maps.Copy(b.schemas, known)
	for _, document := range documents {
		if !meantAsWorkflow(document) {
			b.objects = append(b.objects, document)
		} else {
			maps.Copy(b.schemas, definedBy(document))
		}
		if document.Kind == "CustomResourceDefinition" {
			maps.Copy(b.schemas, schemas.FromCRD(document.Object))
		}
	}
	for _, document := range documents {
		if !meantAsWorkflow(document) {
			continue
		}
		revision, problems := workflow.Compile(document, b.schemas)
		b.Workflows, b.Problems = b.Workflows+1, append(b.Problems, problems...)
		if revision != nil {
			b.Revisions, b.Sources = append(b.Revisions, revision), append(b.Sources, document)
		}
	}
	for _, object := range b.objects {
		b.Problems = append(b.Problems, b.lintObject(object)...)
	}
	return b
}

// definedBy gives the schema of the kind that a Workflow defines, even if the rest of it has errors.
func definedBy(document workflow.Document) workflow.Schemas {
	value, _ := workflow.Path{"spec", "defines"}.Get(document.Object)
	defines, _ := value.(map[string]any)
	if defines = maps.Clone(defines); defines == nil {
		return nil
	}
	value, _ = workflow.Path{"status"}.Get(defines)
	if status, ok := value.(map[string]any); ok {
		// Only the names matter to the schema, and the expressions need the resources.
		names := map[string]any{}
		for name := range status {
			names[name] = ""
		}
		defines["status"] = names
	}
	alone := maps.Clone(document.Object)
	alone["spec"] = map[string]any{"defines": defines}
	revision, _ := workflow.Compile(workflow.Document{Object: alone}, nil)
	if revision == nil {
		return nil
	}
	return schemas.FromCRD(revision.CRD())
}

// lintObject passes an instance that suits any of the revisions given for its kind.
func (b *Bundle) lintObject(object workflow.Document) workflow.Problems {
	isKro := object.Kind == "ResourceGraphDefinition"
	if isKro && b.Workflows == 0 {
		return workflow.Problems{object.Problem(workflow.Path{"kind"}, "this is a kro definition; convert it with reckon import")}
	}
	if !isKro && b.schemas[kindOf(object)] == nil {
		if problems := b.nearMiss(object); problems != nil {
			return problems
		}
	}
	var problems workflow.Problems
	for _, revision := range b.Revisions {
		if isKind(object, revision.Kind) {
			if _, problems = revision.Admit(object); problems == nil {
				break
			}
		}
	}
	return problems
}

// nearMiss warns of an object of an unknown kind in a group that a workflow defines: most likely a mistyped instance.
func (b *Bundle) nearMiss(object workflow.Document) workflow.Problems {
	var defined []string
	for _, revision := range b.Revisions {
		if !revision.Attached && revision.Kind.Group == kindOf(object).Group {
			defined = append(defined, revision.Kind.String())
		}
	}
	if defined == nil {
		return nil
	}
	problem := object.Problem(workflow.Path{"kind"},
		fmt.Sprintf("%s is not known, so this object is not checked; the files define %s", kindOf(object), strings.Join(defined, ", ")))
	problem.Warning = true
	return workflow.Problems{problem}
}

func isKind(d workflow.Document, kind workflow.Kind) bool {
	return d.APIVersion == kind.APIVersion() && d.Kind == kind.Kind
}
