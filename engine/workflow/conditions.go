package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// ConditionCompiler compiles conditions that are about a workflow's instances but are no part of it, such as a
// test's. They may read what its status fields may.
type ConditionCompiler struct{ checker checker }

// NewConditionCompiler costs as much as loading the revision.
func NewConditionCompiler(r *Revision, schemas Schemas) *ConditionCompiler {
	value, _ := document.DecodeJSON(r.data) // it was encoded from JSON
	c := compile(document.Node{Value: value}.Document())
	k := checker{compiler: c, schemas: schemas, outputs: outputsSchema(c.revision.Plans)}
	k.checkLets()
	return &ConditionCompiler{k}
}

// Compile gives nil if the condition has an error.
func (cc *ConditionCompiler) Compile(n document.Node) (*expr.Template, document.Problems) {
	k, at := &cc.checker, site{area: inStatus}
	*k.Report = document.Report{}
	condition := k.condition(n, at)
	if condition != nil && k.ErrorCount() == 0 {
		variable := func(name string) *schema.Schema { return k.variableSchema(name, at) }
		k.expressions.Check(condition, expr.Types{Variable: variable, Result: schema.OfType(document.TypeBoolean)})
	}
	if k.ErrorCount() > 0 {
		return nil, k.Problems()
	}
	return condition, k.Problems()
}

// ObjectSchema gives the schema of a whole object, its metadata included. It may be of the revision's own kind.
func (r *Revision) ObjectSchema(kind kube.Kind, schemas Schemas) *schema.Schema {
	k := checker{compiler: &compiler{revision: r}, schemas: schemas}
	return k.objectSchema(kind)
}
