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

	"github.com/reckon-dev/reckon/internal/kube"
)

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
		events := jsontext.NewDecoder(body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		return &watcher{body: body, cancel: cancel, events: events, opening: openingOf(resource), metadataOnly: query.MetadataOnly}, nil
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

	opening      []byte
	metadataOnly bool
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
	object, err := w.read(event.Object)
	return kube.Event{Type: event.Type, Object: object}, err
}

func (w *watcher) Close() {
	w.cancel(nil)
	_ = w.body.Close()
}

// read gives an object its apiVersion and kind, if the server has left them out or replaced them.
func (w *watcher) read(raw []byte) (kube.Object, error) {
	sent := kube.Object{Raw: raw}
	switch {
	case w.metadataOnly:
		raw = slices.Concat(w.opening, []byte(`"metadata":`), sent.Member("metadata"), []byte("}"))
	case sent.Member("kind") == nil:
		raw = slices.Concat(w.opening, bytes.TrimPrefix(raw, []byte("{")))
	}
	return kube.Parse(raw)
}

// openingOf is how the JSON of a resource's objects begins.
func openingOf(resource kube.Resource) []byte {
	return fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,`, resource.Kind.Kind, resource.APIVersion())
}
