package workers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

var secretKind = kube.Kind{Version: "v1", Kind: "Secret"}

var errSecretChanged = errors.New("it has changed since it was last observed")

// withAnnotations gives a redacted Secret's fields with the text of the named annotations in place of their hashes.
// The fields may be shared, so they are not changed.
func withAnnotations(fields map[string]any, texts map[string]string, names []string) map[string]any {
	if len(texts) == 0 || len(names) == 0 {
		return fields
	}
	metadata, annotations := kube.MapAt(fields, "metadata"), kube.MapAt(fields, "metadata", "annotations")
	if len(annotations) == 0 {
		return fields
	}
	fields, metadata, annotations = maps.Clone(fields), maps.Clone(metadata), maps.Clone(annotations)
	fields["metadata"], metadata["annotations"] = metadata, annotations
	for _, name := range names {
		if text, ok := texts[name]; ok && annotations[name] != nil {
			annotations[name] = text
		}
	}
	return fields
}

// readAnnotations asks the cluster for the named annotations of a Secret, where the world has only their hashes.
func (g *gatherer) readAnnotations(ctx context.Context, ref events.Ref, seen kube.Metadata, fields map[string]any, names []string) (map[string]any, error) {
	name := kubenames.Of(ref, "v1")
	hashed := func(annotation string) bool { return kube.IsRedacted(seen.Annotations[annotation]) }
	if !name.IsSecret() || ref.Target != events.Local || !slices.ContainsFunc(names, hashed) {
		return fields, nil
	}
	secret, err := g.cluster.Get(ctx, name)
	if err != nil && !kube.Absent(err) {
		return nil, fmt.Errorf("reading the annotations of %s: %w", ref, err)
	}
	if secret.UID != seen.UID || secret.ResourceVersion != seen.ResourceVersion {
		return nil, fmt.Errorf("%s: %w", ref, errSecretChanged)
	}
	texts, err := kube.ReadableAnnotations(secret)
	return withAnnotations(fields, texts, names), err
}

// sameButForHashes reports whether the recorded inputs differ from the present ones only in having the text of a
// Secret's annotations where these have its hash. Format 1 recorded the text, and an upgrade must start no run.
func (g *gatherer) sameButForHashes(revision *workflow.Revision, recorded, present events.Inputs) bool {
	recorded.Self, recorded.Uses = g.hashAnnotations(recorded.Self, g.live["self"]), maps.Clone(recorded.Uses)
	for id, value := range recorded.Uses {
		recorded.Uses[id] = g.hashAnnotations(value, g.live[id])
	}
	return engine.SameInputs(revision, recorded, present)
}

// hashAnnotations hashes each annotation of a recorded object, or list of them, whose hash the live one has.
func (g *gatherer) hashAnnotations(recorded json.RawMessage, live any) json.RawMessage {
	var hash func(recorded, live any)
	hash = func(recorded, live any) {
		recordedList, _ := recorded.([]any)
		liveList, _ := live.([]any)
		for i := range min(len(recordedList), len(liveList)) {
			hash(recordedList[i], liveList[i])
		}
		uid, _ := document.Path{"metadata", "uid"}.Get(live)
		found, _ := document.Path{"metadata", "annotations"}.Get(recorded)
		annotations, _ := found.(map[string]any)
		for name, text := range annotations {
			now, _ := document.Path{"metadata", "annotations", name}.Get(live)
			if now == g.redactor.Hash(fmt.Sprint(uid), fmt.Sprint(text)) {
				annotations[name] = now
			}
		}
	}
	value := decode(recorded)
	hash(value, live)
	return kube.Encode(value)
}

// learnRotations tells the turn of each Secret whose secretValue sources no longer have what was
// copied from them. It subscribes to the sources, so that the instance is woken when they change.
func (g *gatherer) learnRotations(ctx context.Context, turn *engine.Turn) error {
	asked := map[query]bool{}
	defer g.locked(func() { g.queries.unsubscribe(g.inc, func(q query) bool { return q.sourceIn != "" && !asked[q] }) })
	if turn.Ended || !slices.ContainsFunc(g.inPlay(turn), func(revision *workflow.Revision) bool { return revision != nil && revision.CopiesSecrets() }) {
		return nil
	}
	g.learnChartRotations(ctx, turn, asked)
	for _, entry := range turn.Objects.Sorted() {
		if entry.Applied == nil || len(entry.Applied.Secrets) == 0 || !turn.Reachable(entry.Object.Target) {
			continue
		}
		hashes, err := g.rotatedSources(ctx, entry, asked)
		if err != nil {
			g.retryIn(ctx, longestPause, err)
		} else if hashes != nil {
			turn.Learn(events.SourcesRotated{Object: entry.Object, Copied: hashes})
		}
	}
	return nil
}

// rotatedSources gives the hashes of what a Secret should now copy, or nil if there is nothing to do.
func (g *gatherer) rotatedSources(ctx context.Context, entry *engine.Entry, asked map[query]bool) (map[string]string, error) {
	hashes, err := sourceHashes(entry, func(q query) (*answer, error) {
		asked[q] = true
		return g.ask(ctx, q, labels.Everything())
	})
	if err != nil || hashes == nil || entry.Rotated || entry.Pending != 0 || maps.Equal(hashes, entry.Copied) {
		return nil, err
	}
	// The shared answer may be older than what the executor read.
	hashes, err = sourceHashes(entry, func(q query) (*answer, error) { return g.runQuery(ctx, q) })
	if err != nil || maps.Equal(hashes, entry.Copied) {
		return nil, err
	}
	return hashes, nil
}

// sourceHashes has the form of [events.Result.Copied]. It is nil if the Secret copies nothing, or if a
// source or its key is missing: the copy then keeps its last value.
func sourceHashes(entry *engine.Entry, read func(query) (*answer, error)) (map[string]string, error) {
	var hashes map[string]string
	answers, complete := map[string]*answer{}, true
	for _, part := range entry.Applied.Sources(entry.Object.Name) {
		if hashes == nil {
			hashes = map[string]string{}
		}
		if hash, known := entry.Copied[part.Source()]; known && hash == "" {
			hashes[part.Source()] = ""
			continue
		}
		if answers[part.Secret] == nil {
			q := query{kind: secretKind, sourceIn: entry.Object.Target, namespace: entry.Object.Namespace, name: part.Secret, as: entry.As}
			known, err := read(q)
			if err != nil {
				return nil, err
			}
			answers[part.Secret] = known
		}
		hash := ""
		for _, source := range answers[part.Secret].objects {
			hash = kube.TextAt(source.fields, "data", part.Key)
		}
		hashes[part.Source()], complete = hash, complete && hash != ""
	}
	if !complete {
		return nil, nil
	}
	return hashes, nil
}
