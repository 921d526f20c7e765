package lab

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/internal/kube"
)

var (
	namespaces = schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}
	crds       = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	workflows  = schema.GroupVersionResource{Group: "reckon.dev", Version: "v1alpha1", Resource: "workflows"}
)

// Kind is a namespaced kind of version v1, whose plural adds an "s".
type Kind struct{ Group, Name string }

// ConfigMap is the kind of most workloads' children.
var ConfigMap = Kind{Name: "ConfigMap"}

func (k Kind) singular() string { return strings.ToLower(k.Name) }

func (k Kind) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: "v1", Resource: k.singular() + "s"}
}

// Apply applies one object with no namespace, written as YAML.
func (l *Lab) Apply(ctx context.Context, resource schema.GroupVersionResource, manifest string) error {
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(manifest), &object); err != nil {
		return err
	}
	_, err := l.client.Resource(resource).Apply(ctx, object.GetName(), &object, metav1.ApplyOptions{FieldManager: driverAgent, Force: true})
	return err
}

// DefineByCRD makes the cluster serve a kind that Reckon knows nothing of.
func (l *Lab) DefineByCRD(ctx context.Context, kind Kind) error {
	return l.define(ctx, kind, func() error {
		return l.Apply(ctx, crds, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  names: {plural: %[1]s, kind: %[3]s}
  scope: Namespaced
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
`, kind.resource().Resource, kind.Group, kind.Name))
	})
}

// DefineByWorkflow applies a Workflow that is named for its kind, and returns its revision once a running Reckon has taken it up.
func (l *Lab) DefineByWorkflow(ctx context.Context, kind Kind, manifest string) (revision string, err error) {
	err = l.define(ctx, kind, func() error {
		if err := l.Apply(ctx, workflows, manifest); err != nil {
			return err
		}
		return Until(ctx, "the Workflow "+kind.singular(), func() error {
			object, err := l.client.Resource(workflows).Get(ctx, kind.singular(), metav1.GetOptions{})
			if err != nil {
				return err
			}
			if !isReady(object) {
				return fmt.Errorf("its status is %v", object.Object["status"])
			}
			revision = kube.TextAt(object.Object, "status", "revision")
			return nil
		})
	})
	return revision, err
}

func (l *Lab) define(ctx context.Context, kind Kind, apply func() error) error {
	served := func() error {
		_, err := l.client.Resource(kind.resource()).List(ctx, metav1.ListOptions{Limit: 1})
		return err
	}
	known := served() == nil
	if err := apply(); err != nil || known {
		return err
	}
	if err := Until(ctx, "the kind "+kind.Name, served); err != nil {
		return err
	}
	return l.restartControllers(ctx)
}
