package demo

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reckon-dev/reckon/internal/kube"
)

// childKinds are those that a WebApp can have, in the order in which they are made.
var childKinds = []kube.Kind{
	{Version: "v1", Kind: "ConfigMap"},
	{Group: "apps", Version: "v1", Kind: "Deployment"},
	{Version: "v1", Kind: "Service"},
	{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"},
}

func (d *demo) object(ctx context.Context, kind string) (kube.Object, error) {
	name := kube.Name{Namespace: shop.Namespace, Name: shop.Name}
	for _, child := range childKinds {
		if child.Kind == kind {
			name.Kind = child
		}
	}
	return d.cluster.Get(ctx, name)
}

// children is an error unless the cluster has just these kinds of object under the instance's name.
func (d *demo) children(ctx context.Context, want ...string) error {
	var present []string
	for _, kind := range childKinds {
		list, err := d.cluster.List(ctx, kube.Query{Kind: kind, Namespace: shop.Namespace, FieldSelector: "metadata.name=" + shop.Name})
		if err != nil {
			return err
		}
		if len(list.Items) > 0 {
			present = append(present, kind.Kind)
		}
	}
	return equal("what the cluster has", fmt.Sprint(present), fmt.Sprint(want))
}

// field is an error unless a child's field, as Go prints it, has some text in it.
func (d *demo) field(ctx context.Context, kind, path, want string) error {
	object, err := d.object(ctx, kind)
	if err != nil {
		return err
	}
	fields, err := object.Fields()
	if err != nil {
		return err
	}
	value, _, _ := unstructured.NestedFieldNoCopy(fields, strings.Split(path, ".")...)
	if got := fmt.Sprint(value); !strings.Contains(got, want) {
		return fmt.Errorf("%s of the %s is %s, which lacks %s", path, kind, got, want)
	}
	return nil
}

func (d *demo) noPods(ctx context.Context) error {
	for _, kind := range []kube.Kind{{Group: "apps", Version: "v1", Kind: "ReplicaSet"}, {Version: "v1", Kind: "Pod"}} {
		list, err := d.cluster.List(ctx, kube.Query{Kind: kind, Namespace: shop.Namespace, MetadataOnly: true})
		if err != nil {
			return err
		}
		if len(list.Items) > 0 {
			return fmt.Errorf("%s/%s remains", kind.Kind, list.Items[0].Name)
		}
	}
	return nil
}
