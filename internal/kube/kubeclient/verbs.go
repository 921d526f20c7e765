package kubeclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reckon-dev/reckon/internal/kube"
)

// By default the server parses a patch or an apply a second time, only to find warnings, which the client drops.
// It refuses an apply with an unknown field all the same.
var (
	patchOptions = url.Values{"fieldManager": {kube.FieldManager}, "fieldValidation": {metav1.FieldValidationIgnore}}
	applyOptions = url.Values{"fieldManager": {kube.FieldManager}, "fieldValidation": {metav1.FieldValidationIgnore}, "force": {"true"}}
)

// Get implements [kube.Cluster].
func (c *Client) Get(ctx context.Context, name kube.Name) (kube.Object, error) {
	return c.onObject(ctx, name, "", request{operation: "get", method: http.MethodGet})
}

// Create implements [kube.Cluster].
func (c *Client) Create(ctx context.Context, name kube.Name, body []byte, dryRun bool) (kube.Object, error) {
	query := url.Values{"fieldManager": {kube.FieldManager}, "fieldValidation": {metav1.FieldValidationStrict}}
	if dryRun {
		query.Set("dryRun", metav1.DryRunAll)
	}
	return c.onObject(ctx, name, "", request{operation: "create", method: http.MethodPost, query: query, body: body})
}

// Apply implements [kube.Cluster].
func (c *Client) Apply(ctx context.Context, name kube.Name, body []byte) (kube.Object, error) {
	return c.onObject(ctx, name, "", request{
		operation: "apply", method: http.MethodPatch, contentType: string(types.ApplyYAMLPatchType),
		query: applyOptions, body: escapeForYAML(body),
	})
}

// Patch implements [kube.Cluster].
func (c *Client) Patch(ctx context.Context, name kube.Name, patch kube.Patch) (kube.Object, error) {
	r := request{
		operation: "patch", method: http.MethodPatch, contentType: string(types.JSONPatchType),
		query: patchOptions, body: patch.Body,
	}
	if patch.Merge {
		r.contentType = string(types.MergePatchType)
	}
	if patch.Status {
		return c.onObject(ctx, name, "/status", r)
	}
	return c.onObject(ctx, name, "", r)
}

// Delete implements [kube.Cluster].
func (c *Client) Delete(ctx context.Context, name kube.Name, deletion kube.Deletion) (kube.Object, error) {
	options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground), Preconditions: &metav1.Preconditions{}}
	if deletion.Foreground {
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	if deletion.UID != "" {
		options.Preconditions.UID = new(types.UID(deletion.UID))
	}
	if deletion.ResourceVersion != 0 {
		options.Preconditions.ResourceVersion = new(strconv.FormatUint(deletion.ResourceVersion, 10))
	}
	if deletion.Evict {
		return kube.Object{}, c.evict(ctx, name, options)
	}
	body := kube.Encode(options)
	object, err := c.onObject(ctx, name, "", request{operation: "delete", method: http.MethodDelete, body: body})
	if err != nil || !lingers(object) {
		return kube.Object{}, err
	}
	return object, nil
}

func (c *Client) evict(ctx context.Context, name kube.Name, options metav1.DeleteOptions) error {
	pods := kube.Resource{Kind: name.Kind, Plural: "pods", Namespaced: true}
	if problem := checkName(pods, name); problem != "" {
		return apierrors.NewBadRequest(problem)
	}
	eviction := map[string]any{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": map[string]string{"name": name.Name}, "deleteOptions": options}
	_, err := c.exchange(ctx, request{
		operation: "evict Pod", method: http.MethodPost, body: kube.Encode(eviction),
		path: collection(pods, name.Namespace) + "/" + url.PathEscape(name.Name) + "/eviction",
	})
	return err
}

// lingers tells a terminating object from the last state of a deleted one, which some kinds answer with.
func lingers(object kube.Object) bool {
	if !object.Terminating() || len(object.Finalizers) > 0 {
		return object.Terminating()
	}
	var whole metav1.PartialObjectMetadata
	err := json.Unmarshal(object.Raw, &whole)
	return err != nil || whole.DeletionGracePeriodSeconds == nil || *whole.DeletionGracePeriodSeconds > 0
}

func (c *Client) onObject(ctx context.Context, name kube.Name, subresource string, r request) (kube.Object, error) {
	sendsManifest := r.operation == "create" || r.operation == "apply"
	r.operation += " " + name.Kind.Kind + subresource
	data, err := onResource(ctx, c, name.Kind, func(resource kube.Resource) ([]byte, error) {
		if sendsManifest && !serves(resource, name.Kind) {
			return nil, fmt.Errorf("%s in %s: %w", name.Kind.Kind, name.APIVersion(), kube.ErrNoKind)
		}
		if problem := checkName(resource, name); problem != "" {
			if sendsManifest {
				return nil, apierrors.NewBadRequest(problem)
			}
			return nil, apierrors.NewNotFound(schema.GroupResource{Group: resource.Group, Resource: resource.Plural}, name.Name)
		}
		r.path = collection(resource, name.Namespace)
		if r.method != http.MethodPost {
			r.path += "/" + url.PathEscape(name.Name) + subresource
		}
		return c.exchange(ctx, r)
	})
	if err != nil {
		return kube.Object{}, err
	}
	return kube.Parse(data)
}

// onResource makes a call on a kind's resource. If nothing is served at that
// path, the call has had no effect, and is made again should the kind have moved.
func onResource[T any](ctx context.Context, c *Client, kind kube.Kind, call func(kube.Resource) (T, error)) (T, error) {
	var none T
	resource, err := c.Resolve(ctx, kind)
	if err != nil {
		return none, err
	}
	result, err := call(resource)
	if unrouted(err) {
		refused := time.Now()
		current, resolveErr := c.resolveAfresh(ctx, kind, func(known *groupKinds) bool { return known.asked.After(refused) })
		if resolveErr != nil {
			return none, resolveErr
		}
		if current != resource {
			result, err = call(current)
		}
	}
	switch {
	case unrouted(err):
		return none, apierrors.NewServiceUnavailable("the cluster lists the kind " + kind.Kind + " but does not answer for it")
	case (apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)) && strings.Contains(err.Error(), "custom resource definition is terminating"):
		return none, fmt.Errorf("its CRD is being deleted: %w", noKind(kind))
	}
	return result, err
}

// unrouted recognises a 404 about the path. One about an object or a namespace names it.
func unrouted(err error) bool {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || status.ErrStatus.Code != http.StatusNotFound {
		return false
	}
	details := status.ErrStatus.Details
	return details == nil || (details.Name == "" && details.Kind == "")
}

func collection(r kube.Resource, namespace string) string {
	if r.Namespaced && namespace != "" {
		return root(r.Kind) + "/namespaces/" + url.PathEscape(namespace) + "/" + r.Plural
	}
	return root(r.Kind) + "/" + r.Plural
}

// checkName refuses what would address something other than one object, such as a whole collection.
func checkName(r kube.Resource, name kube.Name) (problem string) {
	switch {
	case !isSegment(name.Name):
		return fmt.Sprintf("metadata.name: %q cannot be the name of a %s", name.Name, r.Kind.Kind)
	case r.Namespaced && !isSegment(name.Namespace):
		return fmt.Sprintf("metadata.namespace: %q cannot be the namespace of a %s", name.Namespace, r.Kind.Kind)
	}
	return ""
}

func isSegment(text string) bool {
	return text != "" && text != "." && text != ".." && !strings.ContainsAny(text, "/%")
}

// escapeForYAML escapes the characters that JSON allows in a string and that
// YAML, as which the server reads an apply, refuses or takes for a line break.
func escapeForYAML(body []byte) []byte {
	var escaped []byte
	copied := 0
	for at, r := range string(body) {
		if (r >= 0x7f && r <= 0x9f) || r == 0x2028 || r == 0x2029 || r == 0xfeff || r == 0xfffe || r == 0xffff {
			escaped = fmt.Appendf(append(escaped, body[copied:at]...), `\u%04x`, r)
			copied = at + utf8.RuneLen(r)
		}
	}
	if escaped == nil {
		return body
	}
	return append(escaped, body[copied:]...)
}

// TryMerge returns the error that a merge patch would meet, and changes nothing.
func (c *Client) TryMerge(ctx context.Context, name kube.Name, body []byte) error {
	_, err := c.onObject(ctx, name, "", request{
		operation: "patch", method: http.MethodPatch, contentType: string(types.MergePatchType),
		query: url.Values{"fieldManager": {kube.FieldManager}, "dryRun": {metav1.DryRunAll}}, body: body,
	})
	return err
}
