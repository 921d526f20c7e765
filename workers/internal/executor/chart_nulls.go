package executor

import (
	"bytes"
	"context"
	"fmt"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// dropNulls takes out of a custom object the nulls that its schema does not allow. A template leaves one wherever a
// section turns out empty. The API server drops them from a create, which is what charts are written for, but refuses an apply.
func (p *placer) dropNulls(ctx context.Context, object charts.Object, manifest map[string]any) error {
	if !kube.MayBeCustom(object.Group) || !bytes.Contains(object.Manifest, []byte(":null")) {
		return nil
	}
	schema := p.definedSchema(object.Kind)
	if schema == nil {
		var err error
		schema, err = p.schemaOf(ctx, object.Kind)
		if err != nil {
			return &requestError{verb: fmt.Sprintf("read the CRD of %s for", describeKind(object.Kind)), err: err}
		}
	}
	dropNullsBy(schema, manifest)
	return nil
}

// definedSchema is nil unless one of the chart's own CRDs defines the kind.
func (p *placer) definedSchema(kind kube.Kind) map[string]any {
	for _, object := range p.rendering.All() {
		if (groupKind{object.Group, object.Kind.Kind}) != crdKind || !bytes.Contains(object.Manifest, []byte(`"kind":"`+kind.Kind+`"`)) {
			continue
		}
		spec, _ := kube.Decode(kube.Object{Raw: object.Manifest}.Member("spec")) // one of another shape is the API server's to refuse
		for _, version := range kube.ListAt(spec, "versions") {
			if kind == (kube.Kind{Group: kube.TextAt(spec, "group"), Version: kube.TextAt(version, "name"), Kind: kube.TextAt(spec, "names", "kind")}) {
				return kube.MapAt(version, "schema", "openAPIV3Schema")
			}
		}
	}
	return nil
}

// dropNullsBy leaves those that the schema says nothing of, which may have a meaning, as in a chart's values.
func dropNullsBy(schema map[string]any, value any) {
	for _, item := range kube.ListAt(value) {
		dropNullsBy(kube.MapAt(schema, "items"), item)
	}
	fields := kube.MapAt(value)
	for name, field := range fields {
		ofField := kube.MapAt(schema, "properties", name)
		if ofField == nil {
			ofField = kube.MapAt(schema, "additionalProperties")
		}
		if field == nil && ofField != nil && ofField["nullable"] != true {
			delete(fields, name)
		}
		dropNullsBy(ofField, field)
	}
}
