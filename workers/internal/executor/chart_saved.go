package executor

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// A render is saved in Secrets in Reckon's own namespace. In an instance's, a tenant could forge one, and so have any object applied.

// The labels and annotations of those Secrets. They have no stamp, so no bridge takes them for children.
const (
	// LabelRenderOf is the incarnation that a saved render belongs to, and AnnotationRenderOf its [events.Instance] as JSON.
	LabelRenderOf      = "reckon.dev/render-of"
	AnnotationRenderOf = LabelRenderOf

	labelRender        = "reckon.dev/render"
	labelRenderTarget  = "reckon.dev/render-in"
	labelRenderCommand = "reckon.dev/render-command"
	// annotationRenderParts names the Secrets that hold the rest of a large render.
	annotationRenderParts = "reckon.dev/render-parts"

	renderKey = "render"
	// renderPartBytes is within the API server's limit on a Secret.
	renderPartBytes = 900 << 10
	// maxSavedBytes allows for a render's objects, and for its Secrets' values in base64.
	maxSavedBytes = 4 * charts.MaxRenderedBytes
)

var secretsV1 = kube.Kind{Version: "v1", Kind: "Secret"}

// savedRender is all that the cluster keeps of a render. Only Rendered and Copied may leave it.
type savedRender struct {
	Format   int               `json:"format"`
	Rendered events.Rendered   `json:"rendered"`
	Copied   map[string]string `json:"copied,omitempty"`
	// Values are those that the chart was given, secret ones included. Revision was its .Release.Revision.
	Values   json.RawMessage `json:"values,omitempty"`
	Revision int             `json:"revision"`
	// SecretValues has the values of its Secrets by their hashes, and Passwords the random texts that are in those.
	SecretValues map[string][]byte `json:"secretValues,omitempty"`
	Passwords    []string          `json:"passwords,omitempty"`
	CRDs         []json.RawMessage `json:"crds,omitempty"`
	// Draws are all its random texts, in order. They give again a value that the chart had hashed or cut up.
	Draws []string `json:"draws,omitempty"`
}

func (t *try) savedName(suffix string) kube.Name {
	return kube.Name{Kind: secretsV1, Namespace: t.Namespace, Name: "reckon-render-" + suffix}
}

// readSaved gives nil if the cluster does not have the whole of a render of this incarnation's.
func (t *try) readSaved(ctx context.Context, id string) (*savedRender, error) {
	if id == "" {
		return nil, nil
	}
	var packed []byte
	for names, first := []string{id}, true; len(names) > 0; names, first = names[1:], false {
		secret, err := t.Cluster.Get(ctx, t.savedName(names[0]))
		if kube.Absent(err) || err == nil && secret.Labels[LabelRenderOf] != t.incarnation {
			return nil, nil
		}
		if err != nil {
			return nil, t.savedRenderError("read", err)
		}
		if first {
			names = append(names, strings.Fields(secret.Annotations[annotationRenderParts])...)
		}
		packed = append(packed, kube.SecretData(secret)[renderKey]...)
	}
	saved, isWhole := unpack(packed)
	if !isWhole {
		return nil, nil
	}
	if err := events.CheckFormat(saved.Format); err != nil {
		return nil, stop(delayed(events.ReasonUnavailable, "its saved render is in %v", err))
	}
	return saved, nil
}

// RenderedKinds lists the kinds in an incarnation's saved renders, which outlast its history and its checkpoint.
func (e *Executor) RenderedKinds(ctx context.Context, incarnation string) (kinds []kube.Kind, err error) {
	list, err := e.Cluster.List(ctx, kube.Query{Kind: secretsV1, Namespace: e.Namespace, LabelSelector: LabelRenderOf + "=" + incarnation, MetadataOnly: true})
	if err != nil {
		return nil, err
	}
	ids := sets.New[string]()
	for _, secret := range list.Items {
		ids.Insert(secret.Labels[labelRender])
	}
	t := &try{Executor: e, incarnation: incarnation}
	for _, id := range sets.List(ids) {
		saved, err := t.readSaved(ctx, id)
		if err != nil {
			return nil, err
		}
		if saved == nil {
			continue
		}
		for _, object := range saved.Rendered.All() {
			if kind := kubenames.Of(object.Object, object.Version).Kind; !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds, nil
}

// requireSaved stops the try if the render has been lost.
func (t *try) requireSaved(ctx context.Context, id string) (*savedRender, error) {
	saved, err := t.readSaved(ctx, id)
	if err == nil && saved == nil {
		return nil, errRenderLost
	}
	return saved, err
}

func unpack(packed []byte) (saved *savedRender, isWhole bool) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, false
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxSavedBytes))
	saved = &savedRender{}
	return saved, err == nil && kube.Unmarshal(data, saved) == nil
}

func pack(saved *savedRender) []byte {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid, and a buffer takes every write.
	_, _ = writer.Write(kube.Encode(saved))
	_ = writer.Close()
	return packed.Bytes()
}

// save gives the render that counts, which is another try's if that was saved first. The Secret
// that names the other parts is written last, and their names depend on their content, so two tries never mix.
func (t *try) save(ctx context.Context, saved *savedRender) (*savedRender, error) {
	t.mustConfirm = true
	if err := t.mayWrite(ctx); err != nil {
		return nil, err
	}
	packed, id := pack(saved), saved.Rendered.ID
	parts, sum := slices.Collect(slices.Chunk(packed, renderPartBytes)), sha256.Sum256(packed)
	var others []string
	for i, part := range parts[1:] {
		others = append(others, fmt.Sprintf("%s-%x-%d", id, sum[:4], i+1))
		if err := t.savePart(ctx, others[i], part, nil); err != nil && !apierrors.IsAlreadyExists(err) {
			return nil, t.savedRenderError("write", err)
		}
	}
	err := t.savePart(ctx, id, parts[0], others)
	if err == nil {
		return saved, nil
	}
	if !apierrors.IsAlreadyExists(err) {
		return nil, t.savedRenderError("write", err)
	}
	return t.requireSaved(ctx, id)
}

var errRenderLost = stop(failed(events.ReasonRenderLost, "its saved render has been deleted or damaged"))

func (t *try) savePart(ctx context.Context, suffix string, data []byte, others []string) error {
	name, chart := t.savedName(suffix), t.command.Chart
	metadata := kube.Metadata{
		Namespace: name.Namespace, Name: name.Name,
		Labels: map[string]string{
			LabelRenderOf: t.incarnation, labelRender: chart.Render,
			labelRenderTarget: events.Digest(chart.Target), labelRenderCommand: strconv.FormatInt(t.command.Number, 10),
		},
		Annotations: map[string]string{AnnotationRenderOf: string(kube.Encode(t.order.Instance))},
	}
	if others != nil {
		metadata.Annotations[annotationRenderParts] = strings.Join(others, " ")
	}
	_, err := t.Cluster.Create(ctx, name, kube.Encode(map[string]any{
		"apiVersion": name.Version, "kind": name.Kind.Kind, "metadata": metadata,
		"type": labelRender, "immutable": true, "data": map[string][]byte{renderKey: data},
	}), false)
	return err
}

// savedRenderError withholds the server's words, as for any Secret.
func (t *try) savedRenderError(verb string, err error) error {
	t.kind = secretKind
	return &requestError{verb: fmt.Sprintf("%s the Secrets in namespace %s that save", verb, t.Namespace), err: err}
}

// discard deletes saved renders. One that the command does not keep was unused when it was issued, and is never used again.
func (t *try) discard(ctx context.Context) error {
	chart := t.command.Chart
	// Two targets may be one cluster.
	selector := LabelRenderOf + "=" + t.incarnation + "," + labelRenderTarget + "=" + events.Digest(chart.Target)
	list, err := t.Cluster.List(ctx, kube.Query{Kind: secretsV1, Namespace: t.Namespace, LabelSelector: selector, MetadataOnly: true})
	if err != nil {
		return t.savedRenderError("list", err)
	}
	t.mustConfirm = true
	for _, secret := range list.Items {
		number, _ := strconv.ParseInt(secret.Labels[labelRenderCommand], 10, 64)
		if slices.Contains(chart.Keep, secret.Labels[labelRender]) || number > t.command.Number && !chart.Last {
			continue
		}
		if err := t.mayWrite(ctx); err != nil {
			return err
		}
		_, err := t.Cluster.Delete(ctx, kube.Name{Kind: secretsV1, Namespace: t.Namespace, Name: secret.Name}, kube.Deletion{UID: secret.UID})
		if err != nil && !kube.Absent(err) {
			return t.savedRenderError("delete", err)
		}
	}
	return nil
}

// rendered gives a value of a chart's Secret. The saved render is read only if the Secret does not have that value already.
func (f *secretFiller) rendered(ctx context.Context, part events.SecretPart, existing []byte) (value []byte, err error) {
	if f.hashOf(existing) == part.Hash {
		return existing, nil
	}
	if f.saved == nil {
		f.saved, err = f.requireSaved(ctx, part.Render)
		f.mustConfirm = true
	}
	if err != nil {
		return nil, err
	}
	value, found := f.saved.SecretValues[part.Hash]
	if !found {
		return nil, errRenderLost
	}
	return value, nil
}

func (t *try) hashOf(value []byte) string { return t.Redactor.Hash(t.incarnation, string(value)) }

// IsRenderOfHub is false of a render that an agent has saved, perhaps for another cluster's hub.
func IsRenderOfHub(secret kube.Metadata) bool {
	return secret.Labels[labelRenderTarget] == events.Digest(events.Local)
}
