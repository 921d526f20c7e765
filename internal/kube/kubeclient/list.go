package kubeclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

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
		var list kube.List
		if resource.Namespaced && query.Namespace != "" && !isSegment(query.Namespace) {
			return list, apierrors.NewBadRequest(fmt.Sprintf("%q cannot be a namespace", query.Namespace))
		}
		r := queryRequest(query, resource, "list", "PartialObjectMetadataList")
		r.query.Set("limit", strconv.Itoa(pageSize))
		items := newItemReader(resource, query)
		for {
			data, err := c.exchange(ctx, r)
			if unrouted(err) && r.query.Has("continue") { // starting over here would give Each the first pages again
				err = apierrors.NewResourceExpired("the kind " + query.Kind.Kind + " moved between two pages of a list")
			}
			if err != nil {
				return kube.List{}, err
			}
			var page struct {
				Metadata metav1.ListMeta  `json:"metadata"`
				Items    []jsontext.Value `json:"items"`
			}
			if err := kube.Unmarshal(data, &page); err != nil {
				return kube.List{}, fmt.Errorf("reading a list of %s: %w", resource.Plural, err)
			}
			for _, raw := range page.Items {
				item, err := items.read(raw)
				if err != nil {
					return kube.List{}, err
				}
				list.Add(query, item)
			}
			if page.Metadata.Continue == "" {
				list.ResourceVersion = kube.Metadata{ResourceVersion: page.Metadata.ResourceVersion}.Version()
				return list, nil
			}
			r.query.Set("continue", page.Metadata.Continue)
		}
	})
}

// Watch implements [kube.Cluster]. The watch ends with ctx, or with the context of a call to Next.
func (c *Client) Watch(ctx context.Context, query kube.Query, after uint64) (kube.Watcher, error) {
	return onResource(ctx, c, query.Kind, func(resource kube.Resource) (kube.Watcher, error) {
		r := queryRequest(query, resource, "watch", "PartialObjectMetadata")
		r.query.Set("watch", "true")
		r.query.Set("allowWatchBookmarks", "true")
		r.query.Set("resourceVersion", strconv.FormatUint(after, 10))
		ctx, cancel := context.WithCancelCause(ctx)
		opening := time.AfterFunc(c.timeout, func() { cancel(context.DeadlineExceeded) })
		defer opening.Stop()
		body, err := c.open(ctx, r)
		if err != nil {
			cancel(nil)
			return nil, err
		}
		return &watcher{body: body, cancel: cancel, events: jsontext.NewDecoder(body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)), items: newItemReader(resource, query)}, nil
	})
}

func queryRequest(q kube.Query, resource kube.Resource, verb, partialKind string) request {
	r := request{operation: verb + " " + q.Kind.Kind, method: http.MethodGet, path: collection(resource, q.Namespace), query: url.Values{}}
	if q.LabelSelector != "" {
		r.query.Set("labelSelector", q.LabelSelector)
	}
	if q.FieldSelector != "" {
		r.query.Set("fieldSelector", q.FieldSelector)
	}
	if q.MetadataOnly {
		r.accept = contentJSON + ";as=" + partialKind + ";g=meta.k8s.io;v=v1," + contentJSON
	}
	return r
}

type watcher struct {
	body   io.Closer
	cancel context.CancelCauseFunc
	events *jsontext.Decoder
	items  itemReader
}

func (w *watcher) Next(ctx context.Context) (kube.Event, error) {
	defer context.AfterFunc(ctx, w.Close)()
	var event struct {
		Type   kube.EventType `json:"type"`
		Object jsontext.Value `json:"object"`
	}
	switch err := jsonv2.UnmarshalDecode(w.events, &event); {
	case err != nil && ctx.Err() != nil:
		return kube.Event{}, ctx.Err()
	case errors.Is(err, io.EOF):
		return kube.Event{}, io.EOF
	case err != nil:
		return kube.Event{}, fmt.Errorf("the watch broke: %w", err)
	}
	if event.Type == "ERROR" {
		var status apierrors.StatusError
		if err := kube.Unmarshal(event.Object, &status.ErrStatus); err != nil {
			return kube.Event{}, fmt.Errorf("reading why the watch failed: %w", err)
		}
		return kube.Event{}, &status
	}
	object, err := w.items.read(event.Object)
	return kube.Event{Type: event.Type, Object: object}, err
}

func (w *watcher) Close() {
	w.cancel(nil)
	_ = w.body.Close()
}

// itemReader gives items their apiVersion and kind, which lists of built-in
// kinds leave out and metadata-only answers replace.
type itemReader struct {
	opening      []byte
	metadataOnly bool
}

func newItemReader(resource kube.Resource, query kube.Query) itemReader {
	return itemReader{
		opening:      fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,`, resource.Kind.Kind, resource.APIVersion()),
		metadataOnly: query.MetadataOnly,
	}
}

func (r itemReader) read(raw []byte) (kube.Object, error) {
	if r.metadataOnly {
		var partial struct {
			Metadata jsontext.Value `json:"metadata"`
		}
		if err := kube.Unmarshal(raw, &partial); err != nil {
			return kube.Object{}, fmt.Errorf("reading an object: %w", err)
		}
		return kube.Parse(slices.Concat(r.opening, []byte(`"metadata":`), partial.Metadata, []byte("}")))
	}
	var head struct {
		Kind     string        `json:"kind"`
		Metadata kube.Metadata `json:"metadata"`
	}
	if err := kube.Unmarshal(raw, &head); err != nil {
		return kube.Object{}, fmt.Errorf("reading an object: %w", err)
	}
	if head.Kind == "" {
		raw = slices.Concat(r.opening, bytes.TrimPrefix(raw, []byte("{")))
	}
	return kube.Object{Raw: raw, Metadata: head.Metadata}, nil
}
