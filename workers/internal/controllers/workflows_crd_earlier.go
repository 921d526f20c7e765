package controllers

import (
	"maps"
	"slices"
	"strings"

	workflowschema "github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// suitEarlierRevisions changes a CRD, in place, so that it does not alter the instances that still run another revision.
func (w *Workflows) suitEarlierRevisions(crd crdFields, ownHash string, status *workflowStatus) {
	for _, hash := range slices.Sorted(maps.Keys(status.KeptRevisions)) {
		if hash == ownHash {
			continue
		}
		revision, _ := w.load(status.kept(hash))
		if revision == nil || revision.Attached {
			continue
		}
		earlier, _ := parseDefinition(revision.EncodedCRD()) // it has been installed
		keepFields(crd.schemaOf("status"), earlier.schemaOf("status"))
		keepFields(crd.schemaOf("spec"), earlier.schemaOf("spec"))
		withholdDefaults(crd.schemaOf("spec"), earlier.schemaOf("spec"), "")
	}
}

// schemaOf is for a generated CRD, which has one version.
func (d crdFields) schemaOf(field string) map[string]any {
	return kube.MapAt(kube.ListAt(d.Spec, "versions")[0], "schema", "openAPIV3Schema", "properties", field)
}

// removedDescription marks a field that is in a CRD only for the sake of an earlier revision.
const removedDescription = "Removed. Only instances on an earlier revision of the Workflow have it."

// keepFields adds those of an earlier schema, which the API server would otherwise prune. No revision reads a former name.
func keepFields(schema, earlier map[string]any) {
	if schema == nil || earlier == nil {
		return
	}
	keepFields(kube.MapAt(schema, "items"), kube.MapAt(earlier, "items"))
	keepFields(kube.MapAt(schema, "additionalProperties"), kube.MapAt(earlier, "additionalProperties"))
	prunes := schema["type"] == "object" && schema["additionalProperties"] == nil && schema["x-kubernetes-preserve-unknown-fields"] != true
	for name := range kube.MapAt(earlier, "properties") {
		is, was := kube.MapAt(schema, "properties", name), kube.MapAt(earlier, "properties", name)
		_, isFormerName := workflowschema.RenamedTo(kube.TextAt(was, "description"))
		keepFields(is, was)
		if is != nil || isFormerName || !prunes {
			continue
		}
		if schema["properties"] == nil {
			schema["properties"] = map[string]any{}
		}
		was["description"] = removedDescription
		kube.MapAt(schema, "properties")[name] = was
	}
}

// withholdDefaults takes out those of the fields that were optional and had none. The API server would give such a default
// to every instance at once, and store it for good. Workers fill it in for the instances that have taken the revision.
// Rules is the text of the constraints above the schema. A field that one of them names may need its default to be valid.
func withholdDefaults(schema, earlier map[string]any, rules string) {
	if schema == nil || earlier == nil {
		return
	}
	rules += string(kube.Encode(schema["x-kubernetes-list-map-keys"]))
	for _, rule := range kube.ListAt(schema, "x-kubernetes-validations") {
		rules += kube.TextAt(rule, "rule")
	}
	withholdDefaults(kube.MapAt(schema, "items"), kube.MapAt(earlier, "items"), rules)
	withholdDefaults(kube.MapAt(schema, "additionalProperties"), kube.MapAt(earlier, "additionalProperties"), rules)
	for name := range kube.MapAt(schema, "properties") {
		is, was := kube.MapAt(schema, "properties", name), kube.MapAt(earlier, "properties", name)
		withholdDefaults(is, was, rules)
		wasOptional := was != nil && was["default"] == nil && !slices.Contains(kube.ListAt(earlier, "required"), any(name))
		if is["default"] == nil || !wasOptional || namesField(rules, name) {
			continue
		}
		delete(is, "default")
		delete(kube.MapAt(schema, "default"), name)
		if required := kube.ListAt(schema, "required"); required != nil {
			schema["required"] = slices.DeleteFunc(required, func(other any) bool { return other == name })
		}
	}
}

// namesField looks for a selection in CEL, or for a key of a list.
func namesField(rules, name string) bool {
	return strings.Contains(rules, "."+name) || strings.Contains(rules, `"`+name+`"`)
}
