package admission

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reckon-dev/reckon/engine/workflow/customresource"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Validators holds a validator for each custom kind.
type Validators map[kube.Kind]*customresource.Validator

// Add takes in the versions of a CRD. It passes over one that is no valid CRD.
func (v Validators) Add(manifest map[string]any) {
	crd, err := decodeCRD(manifest)
	if err != nil {
		return
	}
	for _, version := range crd.Spec.Versions {
		if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
			continue
		}
		if validator, err := customresource.NewValidator(version.Schema.OpenAPIV3Schema); err == nil {
			v[kube.Kind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}] = validator
		}
	}
}

func decodeCRD(manifest map[string]any) (*extensionsv1.CustomResourceDefinition, error) {
	data, err := json.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	var crd extensionsv1.CustomResourceDefinition
	return &crd, json.Unmarshal(data, &crd)
}

// CRD checks the CRD that was generated from a Workflow's defines, and reports each error at the field that caused it.
func CRD(report *document.Report, defines document.Node, manifest map[string]any) {
	var crd apiextensions.CustomResourceDefinition
	published, err := decodeCRD(manifest)
	if err == nil {
		extensionsv1.SetObjectDefaults_CustomResourceDefinition(published)
		err = extensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(published, &crd, nil)
	}
	if err != nil {
		report.KeyErrorf(defines, "%v", err)
		return
	}
	// One mistake often gives several errors. The first says the most.
	reported := map[string]bool{}
	for _, err := range validation.ValidateCustomResourceDefinition(context.Background(), &crd) {
		at := declarationOf(defines, err.Field)
		isTotal := strings.Contains(err.Detail, "cost total for entire") && len(reported) > 0
		if !reported[at.Field] && !isTotal {
			report.Errorf(at, "%s", describeCRDError(err))
		}
		reported[at.Field] = true
	}
}

var (
	property = regexp.MustCompile(`\.properties\[([^]]*)\]`)
	// namedType finds T in "[]T | markers" and "map[string]T".
	namedType = regexp.MustCompile(`^[^|]*?(\w+)\s*(\||$)`)
)

// declarationOf finds the part of defines that a field of the CRD was made from.
func declarationOf(defines document.Node, crdField string) document.Node {
	if name, ok := strings.CutPrefix(crdField, "spec.names."); ok {
		name, _, _ = strings.Cut(name, "[")
		return defines.Get(name)
	}
	switch {
	case strings.Contains(crdField, "api-approved"), crdField == "spec.group":
		return defines.Get("group")
	case strings.HasPrefix(crdField, "metadata.labels"), strings.HasPrefix(crdField, "metadata.annotations"):
		return defines.At(strings.Split(crdField, ".")[:2])
	case strings.Contains(crdField, "additionalPrinterColumns"):
		return defines.Get("printerColumns")
	}
	at := defines.AtKey()
	for _, match := range property.FindAllStringSubmatch(crdField, -1) {
		for !at.IsObject() { // it ends, since no type contains itself
			name := namedType.FindStringSubmatch(at.Text())
			if name == nil || !defines.Get("types").Get(name[1]).Present() {
				return at
			}
			at = defines.Get("types").Get(name[1])
		}
		at = at.Get(match[1])
	}
	return at
}

func describeCRDError(err *field.Error) string {
	detail := describe(err)
	switch {
	case strings.Contains(detail, "uncorrelatable"):
		return "immutable and oldSelf work inside a list only if it has listType=map and a listMapKey, by which an item is told from the others"
	case strings.Contains(detail, "estimated rule cost"):
		return "the API server puts the cost of this field's rules over its limit; give it, and the lists around and inside it, a maxLength or maxItems"
	case strings.HasPrefix(detail, "compilation failed: "):
		// The lines after the first repeat the rule.
		reason, _, _ := strings.Cut(celPosition.ReplaceAllString(detail, ""), "\n")
		return "validation: " + reason
	}
	return "the API server would refuse the CRD: " + detail
}

var celPosition = regexp.MustCompile(`^compilation failed: (ERROR: <input>:\d+:\d+: )?`)
