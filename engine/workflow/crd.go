package workflow

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// definition is what a CRD is made from.
type definition struct {
	kind                   kube.Kind
	plural                 string
	shortNames, categories []string
	clusterScoped          bool
	metadata               map[string]any
	columns                []column
	schema                 *schema.Schema
	hasRenames             bool

	// encoded is its CRD as JSON, once that has been asked for.
	encoded  []byte
	encoding sync.Once
}

type column struct {
	Name        string `json:"name"`
	Type        string `json:"type"`
	JSONPath    string `json:"jsonPath"`
	Format      string `json:"format,omitempty"`
	Description string `json:"description,omitempty"`
	Priority    int    `json:"priority,omitempty"`
}

var (
	readyColumn    = column{Name: "Ready", Type: document.TypeString, JSONPath: `.status.conditions[?(@.type=="Ready")].status`}
	reasonColumn   = column{Name: "Reason", Type: document.TypeString, JSONPath: `.status.conditions[?(@.type=="Ready")].reason`}
	detailColumn   = column{Name: "Message", Type: document.TypeString, JSONPath: `.status.conditions[?(@.type=="Ready")].message`, Priority: 1}
	standingColumn = column{Name: "Standing", Type: document.TypeString, JSONPath: ".status.summary.standing"}
	planColumn     = column{Name: "Plan", Type: document.TypeString, JSONPath: ".status.activePlan.name"}
	stepColumn     = column{Name: "Step", Type: document.TypeString, JSONPath: ".status.activePlan.step", Priority: 1}
	ageColumn      = column{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}
)

// instanceColumns puts a workflow's own columns among the built-in ones, and lets them replace those of the same name.
func instanceColumns(own []column) []column {
	usual := func(columns ...column) []column {
		return slices.DeleteFunc(columns, func(c column) bool {
			return slices.ContainsFunc(own, func(o column) bool { return strings.EqualFold(o.Name, c.Name) })
		})
	}
	return slices.Concat(usual(readyColumn, standingColumn, planColumn, stepColumn), own, usual(ageColumn, detailColumn))
}

func (d *definition) crd() map[string]any {
	names := map[string]any{"kind": d.kind.Kind, "listKind": d.kind.Kind + "List", "plural": d.plural, "singular": strings.ToLower(d.kind.Kind)}
	if len(d.shortNames) > 0 {
		names["shortNames"] = d.shortNames
	}
	if len(d.categories) > 0 {
		names["categories"] = d.categories
	}
	name, scope := d.nameAndScope()
	metadata := map[string]any{"name": name}
	maps.Copy(metadata, d.metadata)
	return asTree(map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1",
		"kind":       "CustomResourceDefinition",
		"metadata":   metadata,
		"spec": map[string]any{
			"group": d.kind.Group, "names": names, "scope": scope,
			"versions": []any{map[string]any{
				"name": d.kind.Version, "served": true, "storage": true,
				"subresources":             map[string]any{"status": map[string]any{}},
				"additionalPrinterColumns": d.columns,
				"schema":                   map[string]any{"openAPIV3Schema": d.schema.Served()},
			}},
		},
	})
}

func (d *definition) nameAndScope() (name, scope string) {
	name = d.plural + "." + d.kind.Group
	if d.clusterScoped {
		return name, "Cluster"
	}
	return name, "Namespaced"
}

// CRDNameAndScope gives those of [Revision.CRD], or nothing if the workflow attaches to a kind.
func (r *Revision) CRDNameAndScope() (name, scope string) {
	if r.defines == nil {
		return "", ""
	}
	return r.defines.nameAndScope()
}

// CRD gives the CustomResourceDefinition of the kind that the workflow defines, or nil if it attaches to one.
func (r *Revision) CRD() map[string]any {
	if r.defines == nil {
		return nil
	}
	return r.defines.crd()
}

// EncodedCRD is [Revision.CRD] as JSON, which must not be changed.
func (r *Revision) EncodedCRD() []byte {
	d := r.defines
	if d == nil {
		return nil
	}
	d.encoding.Do(func() { d.encoded = kube.Encode(d.crd()) })
	return d.encoded
}

// WorkflowCRD gives the CustomResourceDefinition of Workflow. It describes every field and enforces none, so that
// an invalid Workflow is stored and its problems can be reported in its status.
func WorkflowCRD() map[string]any {
	d := definition{
		kind: kube.Kind{Group: apiGroup, Version: apiVersion, Kind: workflowKind}, plural: "workflows", categories: []string{"reckon"}, clusterScoped: true,
		columns: []column{
			{Name: "Defines", Type: document.TypeString, JSONPath: ".spec.defines.kind"},
			{Name: "Attaches-To", Type: document.TypeString, JSONPath: ".spec.attachesTo.kind"},
			readyColumn, reasonColumn,
			{Name: "Rollout", Type: document.TypeString, JSONPath: `.status.conditions[?(@.type=="RolledOut")].reason`},
			ageColumn, detailColumn,
		},
		schema: kindSchema(lenient(format()), openStatus("Whether the workflow's kind is served and watched, and any errors in the workflow.")).
			Describe("A Workflow says what should exist for each object of a kind, and how that is deployed, changed and torn down."),
	}
	return d.crd()
}

// TargetCRD gives the CustomResourceDefinition of Target.
func TargetCRD() map[string]any {
	d := definition{
		kind: kube.Kind{Group: apiGroup, Version: apiVersion, Kind: "Target"}, plural: "targets", categories: []string{"reckon"}, clusterScoped: true,
		columns: []column{readyColumn, reasonColumn, ageColumn, detailColumn},
		schema: kindSchema(schema.AnyObject().Describe("A Target needs no spec."), openStatus("Whether the cluster's agent is alive.")).
			Describe("A Target is a remote cluster, served by reckon agent. Workflows select it by its labels."),
	}
	d.schema.Rules = []schema.Rule{{Rule: "self.metadata.name != 'local'", Message: `the name "local" stands for the hub; give the Target another`}}
	return d.crd()
}

// lenient keeps a schema's fields and descriptions, and drops its types and constraints.
func lenient(s *schema.Schema) *schema.Schema {
	if s == nil {
		return nil
	}
	out := schema.AnyValue().Describe(s.Description)
	out.Items = lenient(s.Items)
	if s.Properties != nil {
		out.Properties = schema.Fields{}
	}
	for name, property := range s.Properties {
		out.Properties[name] = lenient(property)
	}
	return out
}

func kindSchema(spec, status *schema.Schema) *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"apiVersion": schema.String(), "kind": schema.String(), "metadata": schema.OfType(document.TypeObject), "spec": spec, "status": status,
	})
}

func openStatus(description string) *schema.Schema {
	status := schema.AnyObject().Describe(description)
	status.Properties = conditionFields()
	return status
}

func conditionFields() schema.Fields {
	return schema.Fields{
		"observedGeneration": schema.Integer().Describe("The generation that this status is about."),
		"conditions": schema.ListOf(schema.ObjectOf(schema.Fields{
			"type":               textField("Such as Ready, Reconciling, Stalled or Degraded."),
			"status":             textField("True, False or Unknown."),
			"reason":             textField("Why, in one word."),
			"message":            textField("Why, in a sentence."),
			"lastTransitionTime": textField("When the status last changed."),
			"observedGeneration": schema.Integer().Describe("The generation that this condition is about."),
		})).Describe("The object's conditions."),
	}
}

// builtInStatus gives the fields that Reckon writes in every instance's status.
func builtInStatus() schema.Fields {
	status := schema.Fields{
		"activePlan": schema.AnyObject().Describe("The plan that is running: its name, run and step. Absent at rest."),
		"summary":    schema.AnyObject().Describe("The latest run: its number, progress and failures."),
		"checkpoint": schema.AnyObject().Describe("What Reckon needs in order to recover if its history is lost."),
		"requests":   schema.ListOf(schema.AnyObject()).Describe("The answers to recent requests."),
	}
	maps.Copy(status, conditionFields())
	return status
}

// JSONSchema gives a JSON Schema of a Workflow file, for editors.
func JSONSchema() map[string]any {
	s := asTree(schema.ObjectOf(schema.Fields{
		"apiVersion": enumOf(apiGroup + "/" + apiVersion),
		"kind":       enumOf(workflowKind),
		"metadata":   schema.AnyObject().Require("name").Describe("Standard object metadata. A Workflow has no namespace."),
		"spec":       format(),
		"status":     schema.AnyObject(),
	}).Require("apiVersion", "kind", "metadata", "spec"))
	closeObjects(s)
	s["$schema"], s["title"] = "http://json-schema.org/draft-07/schema#", "Reckon Workflow"
	return s
}

// closeObjects spells out what Kubernetes assumes: an object has no fields but those listed.
func closeObjects(value any) {
	s, ok := value.(map[string]any)
	if !ok {
		return
	}
	delete(s, "x-kubernetes-preserve-unknown-fields")
	closeObjects(s["items"])
	if properties, ok := s["properties"].(map[string]any); ok {
		s["additionalProperties"] = false
		for _, property := range properties {
			closeObjects(property)
		}
	}
}

// asTree turns a struct of ours into a JSON tree.
func asTree(value any) map[string]any {
	data, err := document.EncodeJSON(value)
	if err != nil {
		panic(err) // only types and values that JSON can hold are passed
	}
	tree, _ := document.DecodeJSON(data)
	return tree.(map[string]any)
}
