package kubeclient

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reckon-dev/reckon/internal/kube"
)

// document is the OpenAPI schemas of one group and version.
type document struct {
	hash    string
	schemas map[string]json.RawMessage
	names   map[kube.Kind]string
}

// Schema returns a kind's OpenAPI v3 schema with every reference replaced by
// what it refers to, and a recursive one by a schema that allows anything. The
// error wraps [kube.ErrNoKind] if the cluster publishes none for that very version.
func (c *Client) Schema(ctx context.Context, kind kube.Kind) (map[string]any, error) {
	if kind.Version == "" {
		resource, err := c.Resolve(ctx, kind)
		if err != nil {
			return nil, err
		}
		kind = resource.Kind
	}
	doc, err := c.as("").document(ctx, kind)
	if apierrors.IsNotFound(err) || (err == nil && doc.names[kind] == "") {
		return nil, noKind(kind)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the schema of %s: %w", kind.Kind, err)
	}
	return doc.inlined(doc.names[kind], nil), nil
}

// document downloads a group's schemas only when the index shows that they have changed.
func (c *Client) document(ctx context.Context, kind kube.Kind) (*document, error) {
	var index struct {
		Paths map[string]struct {
			URL string `json:"serverRelativeURL"`
		} `json:"paths"`
	}
	if err := c.getJSON(ctx, "/openapi/v3", &index); err != nil {
		return nil, err
	}
	path := root(kind)
	entry, published := index.Paths[path[1:]]
	if !published {
		return &document{}, nil
	}
	_, hash, _ := strings.Cut(entry.URL, "hash=")
	c.discovery.mu.Lock()
	doc := c.discovery.documents[path]
	c.discovery.mu.Unlock()
	if doc != nil && hash != "" && doc.hash == hash {
		return doc, nil
	}
	data, err := c.exchange(ctx, request{operation: "discover", method: http.MethodGet, path: "/openapi/v3" + path})
	if err != nil {
		return nil, err
	}
	if doc, err = parseDocument(data, hash); err != nil {
		return nil, err
	}
	c.discovery.mu.Lock()
	defer c.discovery.mu.Unlock()
	c.discovery.documents[path] = doc
	return doc, nil
}

func parseDocument(data []byte, hash string) (*document, error) {
	var whole struct {
		Components struct {
			Schemas map[string]json.RawMessage `json:"schemas"`
		} `json:"components"`
	}
	if err := json.Unmarshal(data, &whole); err != nil {
		return nil, err
	}
	doc := &document{hash: hash, schemas: whole.Components.Schemas, names: map[kube.Kind]string{}}
	for name, raw := range doc.schemas {
		var schema struct {
			Kinds []kube.Kind `json:"x-kubernetes-group-version-kind"`
		}
		if err := json.Unmarshal(raw, &schema); err != nil {
			return nil, err
		}
		for _, kind := range schema.Kinds {
			doc.names[kind] = name
		}
	}
	return doc, nil
}

func (d *document) inlined(name string, within []string) map[string]any {
	var schema map[string]any
	if slices.Contains(within, name) || kjson.Unmarshal(d.schemas[name], &schema) != nil || schema == nil {
		return map[string]any{"x-kubernetes-preserve-unknown-fields": true}
	}
	d.inline(schema, append(within, name))
	return schema
}

// inline changes a schema in place. The server wraps a reference in allOf when it has keywords beside it.
func (d *document) inline(node any, within []string) {
	schema, _ := node.(map[string]any)
	if schema == nil {
		return
	}
	for _, property := range kube.MapAt(schema, "properties") {
		d.inline(property, within)
	}
	d.inline(schema["items"], within)
	d.inline(schema["additionalProperties"], within)
	if allowed, isFlag := schema["additionalProperties"].(bool); isFlag {
		// Callers then have one form to read.
		delete(schema, "additionalProperties")
		if allowed {
			schema["x-kubernetes-preserve-unknown-fields"] = true
		}
	}

	reference := kube.TextAt(schema, "$ref")
	if all := kube.ListAt(schema, "allOf"); len(all) == 1 && kube.ValueAt(all[0], "$ref") != nil {
		reference = kube.TextAt(all[0], "$ref")
		delete(schema, "allOf")
	}
	if reference == "" {
		return
	}
	delete(schema, "$ref")
	for keyword, value := range d.inlined(strings.TrimPrefix(reference, "#/components/schemas/"), within) {
		if _, overridden := schema[keyword]; !overridden {
			schema[keyword] = value
		}
	}
}
