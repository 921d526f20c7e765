package customresource

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Validator checks the objects of one version of a CRD.
type Validator struct {
	// Structural is for pruning and defaulting, which come before validation.
	Structural *schema.Structural

	values validation.SchemaValidator
	rules  *cel.Validator
}

// NewValidator compiles a version's schema.
func NewValidator(published *extensionsv1.JSONSchemaProps) (*Validator, error) {
	var props apiextensions.JSONSchemaProps
	if err := extensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(published, &props, nil); err != nil {
		return nil, err
	}
	structural, err := schema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&props)
	return &Validator{structural, values, cel.NewValidator(structural, true, celconfig.PerCallLimit)}, err
}

// ValidateValues checks all but the CEL rules.
func (v *Validator) ValidateValues(object map[string]any) field.ErrorList {
	return append(validation.ValidateCustomResource(nil, object, v.values), listtype.ValidateListSetsAndMaps(nil, v.Structural, object)...)
}

// Validate checks an object, and its change from old unless that is nil.
// It leaves out the rules that do not compile, for which the CRD itself is refused.
func (v *Validator) Validate(ctx context.Context, object, old map[string]any) field.ErrorList {
	if errs := v.ValidateValues(object); len(errs) > 0 || v.rules == nil {
		return errs
	}
	var oldObject any // a nil map would count as an object
	if old != nil {
		oldObject = old
	}
	errs, _ := v.rules.Validate(ctx, nil, v.Structural, object, oldObject, celconfig.RuntimeCELCostBudget)
	return slices.DeleteFunc(errs, func(err *field.Error) bool { return strings.HasPrefix(err.Detail, "rule compile") })
}
