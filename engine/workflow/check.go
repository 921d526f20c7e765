package workflow

import (
	"maps"
	"slices"
	"strings"
)

// checker compares a compiled workflow with schemas. Nothing that it learns changes how the revision runs.
type checker struct {
	*compiler
	schemas Schemas
	// results holds what each forEach gives, as far as that is known.
	results map[*Template]*Schema
	outputs *Schema
}

// Kinds gives the kinds whose schemas Compile could use for this Workflow.
func (d Document) Kinds() []Kind {
	c := compiler{report: &report{}}
	spec := node{value: d.Object}.get("spec")
	kinds := []Kind{c.kindAt(spec.get("attachesTo"))}
	for _, use := range spec.get("uses").items() {
		kinds = append(kinds, c.kindAt(use.get("ref")))
	}
	for _, resource := range spec.get("resources").items() {
		kinds = append(kinds, c.kindAt(resource.get("template")))
	}
	for _, plan := range spec.get("plans").items() {
		if slices.ContainsFunc(plan.get("steps").items(), func(step node) bool { return step.get("job").present() }) {
			kinds = append(kinds, jobKind)
		}
	}
	defines := spec.get("defines")
	own := Kind{defines.get("group").text(), defines.get("version").text(), defines.get("kind").text()}
	slices.SortFunc(kinds, func(a, b Kind) int { return strings.Compare(a.String(), b.String()) })
	return slices.DeleteFunc(slices.Compact(kinds), func(k Kind) bool { return k == Kind{} || k == own })
}

func (c *compiler) check(schemas Schemas) {
	k := checker{compiler: c, schemas: schemas, results: map[*Template]*Schema{}, outputs: outputsSchema(c.revision.Plans)}
	for _, t := range c.templates {
		for _, want := range k.wanted(t.site) {
			k.results[t] = k.checkTerm(t.root, t.site, want)
		}
	}
	k.checkOnChange()
	k.checkEffects()
	k.checkDuplicates()
	k.checkSchedules()
	k.advise()
}

// schemaOf gives nil for a kind that is not known.
func (k *checker) schemaOf(kind Kind) *Schema {
	schema := k.schemas[kind]
	if d := k.revision.defines; d != nil && d.kind == kind {
		own := *d.schema
		own.ClusterScoped, schema = d.clusterScoped, &own
	}
	if schema == nil || schema.Properties == nil {
		return schema
	}
	// A CRD need not describe the fields that every object has.
	whole := *schema
	whole.Properties = maps.Clone(schema.Properties)
	whole.Properties["apiVersion"], whole.Properties["kind"] = ofType(typeString), ofType(typeString)
	if metadata := whole.Properties["metadata"]; metadata == nil || metadata.Properties["labels"] == nil {
		whole.Properties["metadata"] = metadataSchema
	}
	return &whole
}

var metadataSchema = objectOf(fields{
	"name": ofType(typeString), "generateName": ofType(typeString), "namespace": ofType(typeString), "uid": ofType(typeString),
	"resourceVersion": ofType(typeString), "generation": ofType(typeInteger), "creationTimestamp": ofType(typeString),
	"deletionTimestamp": ofType(typeString), "deletionGracePeriodSeconds": ofType(typeInteger),
	"labels": mapOf(ofType(typeString)), "annotations": mapOf(ofType(typeString)), "finalizers": listOf(ofType(typeString)),
	"ownerReferences": listOf(anyObject()), "managedFields": listOf(anyObject()),
})

// unknownObject is all that can be said of an object of an unknown kind.
var unknownObject = &Schema{Type: typeObject, PreserveUnknownFields: true, Properties: fields{"metadata": metadataSchema}}

func (k *checker) objectSchema(kind Kind) *Schema {
	if schema := k.schemaOf(kind); schema != nil {
		return schema
	}
	return unknownObject
}

func (k *checker) wanted(at site) []*Schema {
	if at.isJob {
		spec, _ := k.schemaOf(jobKind).field("spec")
		return []*Schema{spec}
	}
	if len(at.kinds) == 0 {
		return []*Schema{at.want}
	}
	wanted := make([]*Schema, len(at.kinds))
	for i, kind := range at.kinds {
		wanted[i] = k.objectSchema(kind)
	}
	return wanted
}

func outputsSchema(plans []*Plan) *Schema {
	outputs := objectOf(fields{})
	for _, plan := range plans {
		steps := objectOf(fields{})
		for _, step := range plan.Steps {
			if step.Verb == VerbJob || step.Verb == VerbCall || step.Verb == "" {
				steps.Properties[step.Name] = nil
			}
		}
		outputs.Properties[plan.Name] = steps
	}
	return outputs
}

// variable gives the schema of a variable at a site, or nil.
func (k *checker) variable(name string, at site) *Schema {
	switch name {
	case varSelf, varPrevious:
		return k.objectSchema(k.revision.Kind)
	case varEach:
		return k.objectSchema(k.objects[at.each].kind)
	case varOutputs:
		return k.outputs
	case varItem:
		return k.results[at.items].element()
	case varIndex:
		return ofType(typeInteger)
	case varTarget:
		return objectOf(fields{"name": ofType(typeString), "labels": mapOf(ofType(typeString))})
	case varRun:
		args := anyObject()
		if at.plan != nil {
			args = at.plan.args
		}
		return objectOf(fields{"number": ofType(typeInteger), "plan": ofType(typeString), "args": args})
	}
	object, ok := k.objects[name]
	if !ok {
		return nil
	}
	if k.isList(name, at) {
		return listOf(k.objectSchema(object.kind))
	}
	return k.objectSchema(object.kind)
}

// checkTerm checks that a term suits a schema. For an expression it gives the schema of the result.
func (k *checker) checkTerm(t *term, at site, want *Schema) *Schema {
	switch t.kind {
	case expressionTerm:
		return k.checkExpression(t.expression, at, want, false)
	case literalTerm:
		if t.present() {
			k.validate(t.node, want)
		}
		return nil
	default:
	}
	if !want.accepts(typeOf(t.value)) {
		hint := ""
		if t.kind == textTerm {
			hint = "; only a field that is one ${} and nothing else keeps its type"
		}
		k.errorf(t.node, "%s%s", want.mismatch(t.value), hint)
		want = nil
	}
	for i, child := range t.children {
		switch t.kind {
		case listTerm:
			k.checkTerm(child, at, want.element())
		case objectTerm:
			k.checkField(t.keys[i], child, at, want)
		default:
			if child.kind == expressionTerm {
				k.checkExpression(child.expression, at, nil, true)
			}
		}
	}
	if t.kind == objectTerm && !at.isOverlay {
		k.checkRequired(t, want)
	}
	return nil
}

func (k *checker) checkField(key, value *term, at site, object *Schema) {
	if key.kind != literalTerm {
		k.checkTerm(key, at, nil)
		if object != nil {
			object = object.AdditionalProperties
		}
		k.checkTerm(value, at, object)
		return
	}
	want, ok := object.field(key.text())
	if !ok {
		k.keyErrorf(value.node, "%s", object.unknownField(key.text()))
	}
	k.checkTerm(value, at, want)
}

// checkRequired only warns: admission may fill a field in, and some built-in schemas ask for more than is enforced.
func (k *checker) checkRequired(t *term, want *Schema) {
	if want == nil || slices.ContainsFunc(t.keys, func(key *term) bool { return key.kind != literalTerm }) {
		return
	}
	for _, name := range want.Required {
		property, _ := want.field(name)
		if !t.get(name).present() && (property == nil || property.Default == nil) && nearest(name, t.node.keys()) == "" {
			k.warnf(t.get(name), "is required")
		}
	}
}

func (k *checker) checkOnChange() {
	for _, watched := range k.watched {
		k.checkPath(watched.node, k.objectSchema(k.kindOf(watched.path[0])), watched.path[1:])
	}
	for _, id := range k.resourceIDs() {
		for _, item := range k.objects[id].get("ignore").items() {
			if path, err := parsePath(item.text()); err == nil {
				k.checkPath(item, k.objectSchema(k.objects[id].kind), path)
			}
		}
	}
}

func (k *checker) checkPath(n node, schema *Schema, path Path) {
	for i, key := range path {
		if schema != nil && schema.Type == typeArray || key == "*" {
			if !indexKey.MatchString(key) {
				k.errorf(n, "%s is a list; put [*] after it for every item", path[:i])
				return
			}
			schema = schema.element()
			continue
		}
		next, ok := schema.field(key)
		if !ok {
			k.errorf(n, "%s: %s", path[:i+1], schema.unknownField(key))
			return
		}
		schema = next
	}
}
