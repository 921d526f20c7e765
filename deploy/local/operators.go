package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/rbac"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/output"
)

// standInKinds finds the custom kinds that charts make, whose operators cannot run here. It defines those that
// nothing else does, and notes them all for [Environment.standInForOperators].
func (e *Environment) standInKinds(ctx context.Context, bundle authoring.Charts, documents []document.Document, cluster kube.Cluster, w io.Writer) error {
	var made []kube.Kind
	defined := rbac.Plurals{}
	for _, doc := range documents {
		if doc.Kind == crdKind {
			defined.Learn(doc.Object)
		}
	}
	for _, revision := range bundle.Revisions {
		needs, _ := bundle.Needs(ctx, revision) // Lint has said what is wrong.
		made = append(made, needs.Made...)
		for _, crd := range needs.CRDs {
			defined.Learn(crd)
		}
	}
	e.operated = nil
	for _, kind := range made {
		isWorkflows := slices.ContainsFunc(bundle.Revisions, func(revision *workflow.Revision) bool {
			return !revision.Attached && revision.Kind.Group == kind.Group && revision.Kind.Kind == kind.Kind
		})
		if isWorkflows || !strings.Contains(kind.Group, ".") || schemas.GoType(kind) != nil {
			continue
		}
		e.operated = append(e.operated, kind)
		_, err := cluster.Resolve(ctx, kind)
		if !errors.Is(err, kube.ErrNoKind) || defined[schema.GroupKind{Group: kind.Group, Kind: kind.Kind}] != "" {
			continue
		}
		fmt.Fprintln(w, output.Line(fmt.Sprintf("A chart makes %s, which nothing here defines, so it gets a CRD that takes any fields. A real cluster needs the real one.", kind)))
		err = e.applyStage(ctx, []document.Document{standInCRD(kind, defined.Of(kind))}, w)
		if err != nil {
			return err
		}
	}
	return nil
}

func standInCRD(kind kube.Kind, plural string) document.Document {
	type fields = map[string]any
	name := plural + "." + kind.Group
	return document.Document{Kind: crdKind, Name: name, Object: fields{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": crdKind,
		"metadata": fields{"name": name, "annotations": fields{"api-approved.kubernetes.io": "unapproved, a stand-in"}},
		"spec": fields{
			"group": kind.Group, "scope": "Namespaced", "names": fields{"kind": kind.Kind, "plural": plural},
			"versions": []any{fields{
				"name": kind.Version, "served": true, "storage": true,
				"schema": fields{"openAPIV3Schema": fields{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
			}},
		},
	}}
}

// standInForOperators calls the charts' custom objects ready, if their kinds promise conditions and nobody has written any.
// What fails is tried again at the next call.
func (e *Environment) standInForOperators(ctx context.Context, cluster kube.Cluster) {
	ready := kube.Encode(map[string]any{"status": map[string]any{"conditions": []metav1.Condition{{
		Type: "Ready", Status: metav1.ConditionTrue, Reason: "StandIn", Message: "no operator runs under reckon dev", LastTransitionTime: metav1.Now(),
	}}}})
	for _, kind := range e.operated {
		list, _ := cluster.List(ctx, kube.Query{Kind: kind, LabelSelector: charts.LabelManagedBy + "=" + charts.ManagedByHelm})
		waiting := slices.DeleteFunc(list.Items, func(object kube.Object) bool {
			status, _ := kube.Decode(object.Member("status"))
			return len(kube.ListAt(status, "conditions")) > 0
		})
		if len(waiting) > 0 && !promisesConditions(ctx, cluster, kind) {
			e.operated = slices.DeleteFunc(slices.Clone(e.operated), func(other kube.Kind) bool { return other == kind })
			continue
		}
		for _, object := range waiting {
			_, _ = cluster.Patch(ctx, kube.Name{Kind: kind, Namespace: object.Namespace, Name: object.Name}, kube.Patch{Merge: true, Status: true, Body: ready})
		}
	}
}

// promisesConditions is true if that cannot be told at present.
func promisesConditions(ctx context.Context, cluster kube.Cluster, kind kube.Kind) bool {
	resource, err := cluster.Resolve(ctx, kind)
	if err != nil {
		return true
	}
	crd, err := cluster.Get(ctx, kube.Name{Kind: kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: crdKind}, Name: resource.Plural + "." + kind.Group})
	if err != nil {
		return !kube.Absent(err)
	}
	spec, _ := kube.Decode(crd.Member("spec"))
	return slices.ContainsFunc(kube.ListAt(spec, "versions"), func(version any) bool {
		return kube.MapAt(version, "schema", "openAPIV3Schema", "properties", "status", "properties", "conditions") != nil
	})
}
