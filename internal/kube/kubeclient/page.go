package kubeclient

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

const pageSize = 500

// List implements [kube.Cluster]. If the pages take so long that etcd compacts the first
// one's version, or the kind moves to another API version meanwhile, it fails with 410 Gone.
func (c *Client) List(ctx context.Context, query kube.Query) (kube.List, error) {
	return onResource(ctx, c, query.Kind, func(resource kube.Resource) (kube.List, error) {
		if resource.Namespaced && query.Namespace != "" && !isSegment(query.Namespace) {
			return kube.List{}, apierrors.NewBadRequest(fmt.Sprintf("%q cannot be a namespace", query.Namespace))
		}
		r := queryRequest(query, resource, "list", "PartialObjectMetadataList")
		r.query.Set("limit", strconv.Itoa(cmp.Or(query.Limit, pageSize)))
		for list := (kube.List{Continue: query.Continue}); ; {
			if list.Continue != "" {
				r.query.Set("continue", list.Continue)
			}
			data, err := c.exchange(ctx, r)
			if unrouted(err) && list.Continue != "" { // starting over here would give Each the first pages again
				err = apierrors.NewResourceExpired("the kind " + query.Kind.Kind + " moved between two pages of a list")
			}
			if err != nil {
				return kube.List{}, err
			}
			if err := addPage(&list, data, resource, query); err != nil {
				return kube.List{}, fmt.Errorf("reading a list of %s: %w", resource.Plural, err)
			}
			if list.Continue == "" || query.Limit > 0 {
				return list, nil
			}
		}
	})
}

// addPage reads a page in one pass. It gives items their apiVersion and kind, which lists
// of built-in kinds leave out and metadata-only answers replace.
func addPage(list *kube.List, data []byte, resource kube.Resource, query kube.Query) error {
	var page struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []located[struct {
			Kind     string                 `json:"kind"`
			Metadata located[kube.Metadata] `json:"metadata"`
		}] `json:"items"`
	}
	if err := kube.Unmarshal(data, &page); err != nil {
		return err
	}
	opening := openingOf(resource)
	for _, item := range page.Items {
		object := kube.Object{Metadata: item.value.Metadata.value}
		switch {
		case query.MetadataOnly:
			object.Raw = slices.Concat(opening, []byte(`"metadata":`), item.value.Metadata.in(data), []byte("}"))
		case item.value.Kind == "":
			object.Raw = slices.Concat(opening, bytes.TrimPrefix(item.in(data), []byte("{")))
		default:
			object.Raw = bytes.Clone(item.in(data))
		}
		list.Add(query, object)
	}
	list.ResourceVersion, list.Continue = kube.Metadata{ResourceVersion: page.Metadata.ResourceVersion}.Version(), page.Metadata.Continue
	return nil
}

// located is a decoded value that knows where its bytes were.
type located[T any] struct {
	value    T
	from, to int64
}

// UnmarshalJSONFrom implements [jsonv2.UnmarshalerFrom].
func (l *located[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	l.from = decoder.InputOffset()
	err := jsonv2.UnmarshalDecode(decoder, &l.value)
	l.to = decoder.InputOffset()
	return err
}

func (l *located[T]) in(data []byte) []byte { return bytes.TrimLeft(data[l.from:l.to], ",: \t\r\n") }
