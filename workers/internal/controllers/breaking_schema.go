package controllers

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/customresource"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	workflowschema "github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// schemaChange finds the instances whose values a new schema would lose or refuse.
type schemaChange struct {
	// version is the one in which to read the instances.
	version       string
	before, after *customresource.Validator
}

// newSchemaChange gives nil if no instance can be harmed, or if the API server will refuse the schema.
func newSchemaChange(revision, current *workflow.Revision, crd kube.Object) *schemaChange {
	var live, wanted extensionsv1.CustomResourceDefinition
	if !crd.Exists() || json.Unmarshal(crd.Raw, &live) != nil || json.Unmarshal(revision.EncodedCRD(), &wanted) != nil {
		return nil
	}
	versions := live.Spec.Versions
	i := slices.IndexFunc(versions, func(v extensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == revision.Kind.Version })
	converted := live.Spec.Conversion != nil && live.Spec.Conversion.Strategy == extensionsv1.WebhookConverter
	if i < 0 && !converted { // what a webhook makes of a version that is yet to be served cannot be known
		i = slices.IndexFunc(versions, func(v extensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage })
	}
	if i < 0 || versions[i].Schema == nil {
		return nil
	}
	was, is := versions[i].Schema.OpenAPIV3Schema, wanted.Spec.Versions[0].Schema.OpenAPIV3Schema
	delete(was.Properties, "status")
	delete(is.Properties, "status")
	if reflect.DeepEqual(was, is) {
		return nil
	}
	var inForce extensionsv1.CustomResourceDefinition
	if current != nil && json.Unmarshal(current.EncodedCRD(), &inForce) == nil && len(inForce.Spec.Versions) > 0 {
		unmarkRemoved(was, inForce.Spec.Versions[0].Schema.OpenAPIV3Schema)
	}
	before, err := customresource.NewValidator(was)
	if err != nil {
		return nil
	}
	after, err := customresource.NewValidator(is)
	if err != nil {
		return nil
	}
	return &schemaChange{versions[i].Name, before, after}
}

// unmarkRemoved takes the mark off the fields that the revision in force has. A revision marks them before it is accepted, and may never be.
func unmarkRemoved(live, inForce *extensionsv1.JSONSchemaProps) {
	if live == nil || inForce == nil {
		return
	}
	if live.Description == removedDescription {
		live.Description = inForce.Description
	}
	for name, property := range live.Properties {
		if declared, isDeclared := inForce.Properties[name]; isDeclared {
			unmarkRemoved(&property, &declared)
			live.Properties[name] = property
		}
	}
	if live.Items != nil && inForce.Items != nil {
		unmarkRemoved(live.Items.Schema, inForce.Items.Schema)
	}
	if live.AdditionalProperties != nil && inForce.AdditionalProperties != nil {
		unmarkRemoved(live.AdditionalProperties.Schema, inForce.AdditionalProperties.Schema)
	}
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// breakages also reports whether a value of the instance may come from a default that changes.
func (c *schemaChange) breakages(ctx context.Context, instance kube.Object) (breakages []breakage, defaulted bool) {
	if c == nil {
		return nil, false
	}
	was, err := instance.Fields()
	if err != nil {
		return nil, false
	}
	delete(was, "status")
	is := runtime.DeepCopyJSON(was)
	pruning.Prune(is, c.after.Structural, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(is, c.after.Structural)
	defaulting.Default(is, c.after.Structural)

	var values valueComparison
	values.compare(nil, was, is, c.before.Structural, c.after.Structural)
	for _, path := range values.lost {
		breakages = append(breakages, breakage{definitionPath(path.String()), fmt.Sprintf(
			"%s is gone from the schema, so its value would be lost; keep the field until no instance sets it, or if it is renamed, give the new one the marker formerly=%s", path, path[len(path)-1])})
	}
	faults := c.after.Validate(ctx, is, nil)
	if len(faults) > 0 {
		// What is invalid already is not this revision's doing.
		known := c.before.Validate(ctx, was, nil)
		faults = slices.DeleteFunc(faults, func(fault *field.Error) bool {
			return slices.ContainsFunc(known, func(old *field.Error) bool { return old.Error() == fault.Error() })
		})
	}
	for _, fault := range faults {
		breakages = append(breakages, breakage{definitionPath(fault.Field), listIndex.ReplaceAllString(describeFault(fault), "[*]")})
	}
	return breakages, values.defaulted
}

func describeFault(fault *field.Error) string {
	if fault.Type == field.ErrorTypeRequired {
		return fault.Field + " would be required and is not set; give it a default, or add it as optional and set it first"
	}
	why := strings.TrimPrefix(fault.Detail, fault.Field+" in body ")
	if why == "" {
		why = strings.ToLower(fault.Type.String())
	}
	return fmt.Sprintf("%s would have a value that is not valid: %s; change the instances first", fault.Field, why)
}

// definitionPath leads to where a Workflow declares an instance's field, or to the list that holds it.
func definitionPath(instanceField string) document.Path {
	declared, _, _ := strings.Cut(instanceField, "[")
	return append(document.Path{"spec", "defines"}, strings.Split(declared, ".")...)
}

// valueComparison compares an object with what a new schema makes of it.
type valueComparison struct {
	lost      []document.Path
	defaulted bool
}

func (c *valueComparison) compare(at document.Path, was, is any, before, after *schema.Structural) {
	if isDefault(was, before) && (after == nil || !reflect.DeepEqual(before.Default.Object, after.Default.Object)) {
		c.defaulted = true
	}
	switch was := was.(type) {
	case []any:
		items, _ := is.([]any)
		for i := range min(len(was), len(items)) {
			c.compare(append(slices.Clip(at), "*"), was[i], items[i], itemSchema(before), itemSchema(after))
		}
	case map[string]any:
		fields, _ := is.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(was)) {
			path, earlier := append(slices.Clip(at), name), fieldSchema(before, name)
			if value, kept := fields[name]; kept {
				c.compare(path, was[name], value, earlier, fieldSchema(after, name))
			} else if was[name] != nil && !isRemoved(earlier) && !isSuperseded(was[name], earlier, was, fields) && (!isDefault(was[name], earlier) || mayBeReplaced(was[name], was, fields)) {
				c.lost = append(c.lost, path)
			}
		}
	}
}

// isRemoved is true of a field whose loss was accepted with an earlier revision.
func isRemoved(s *schema.Structural) bool { return s != nil && s.Description == removedDescription }

// isDefault is true of a value that putting its field back would restore.
func isDefault(value any, s *schema.Structural) bool {
	if s == nil || s.Default.Object == nil {
		return false
	}
	filled := runtime.DeepCopyJSONValue(s.Default.Object)
	defaulting.Default(filled, s)
	return reflect.DeepEqual(value, filled)
}

// isSuperseded is true of a value under a field's former name, if the present name has a value of its own, or will get the same by default.
func isSuperseded(value any, s *schema.Structural, was, is map[string]any) bool {
	if s == nil {
		return false
	}
	name, isRenamed := workflowschema.RenamedTo(s.Description)
	return isRenamed && (was[name] != nil || reflect.DeepEqual(is[name], value))
}

// mayBeReplaced is true if an object gains fields of a value's type, none with that value, as when a field is renamed and given another default.
func mayBeReplaced(value any, was, is map[string]any) bool {
	replaced := false
	for name, gained := range is {
		if _, old := was[name]; old || reflect.TypeOf(gained) != reflect.TypeOf(value) {
			continue
		}
		if reflect.DeepEqual(gained, value) {
			return false
		}
		replaced = true
	}
	return replaced
}

func itemSchema(s *schema.Structural) *schema.Structural {
	if s == nil {
		return nil
	}
	return s.Items
}

func fieldSchema(s *schema.Structural, name string) *schema.Structural {
	if s == nil {
		return nil
	}
	if property, declared := s.Properties[name]; declared {
		return &property
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Structural
	}
	return nil
}
