package workers

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

var secretKind = kube.Kind{Version: "v1", Kind: "Secret"}

// learnRotations tells the turn of each Secret whose secretValue sources no longer hold what was
// copied from them. Asking for a source also has the instance woken when it changes.
func (l *look) learnRotations(ctx context.Context, turn *engine.Turn) error {
	if !l.copiesSecrets(turn) {
		l.locked(func() { l.queries.keepOnlySources(l.inc, nil) })
		return nil
	}
	asked := map[query]bool{}
	for _, entry := range turn.Objects.Sorted() {
		if turn.Ended || entry.Applied == nil || len(entry.Applied.Secrets) == 0 || !turn.Reachable(entry.Object.Target) {
			continue
		}
		hashes, err := l.rotatedSources(ctx, entry, asked)
		switch {
		case err != nil:
			// A source that cannot be read must not hold up the instance's other work.
			l.config.Logger.WarnContext(ctx, "will try again", "instance", l.describe(), "error", err)
			l.wakeIn(longestPause)
		case hashes != nil:
			turn.Learn(events.SourcesRotated{Object: entry.Object, Copied: hashes})
		}
	}
	l.locked(func() { l.queries.keepOnlySources(l.inc, asked) })
	return nil
}

func (l *look) copiesSecrets(turn *engine.Turn) bool {
	for _, inputs := range turn.InPlay() {
		if revision := l.loadedRevision(inputs.Revision); revision != nil && revision.CopiesSecrets() {
			return true
		}
	}
	return false
}

// rotatedSources gives the hashes of what a Secret should now copy, or nil if there is nothing to do.
func (l *look) rotatedSources(ctx context.Context, entry *engine.Entry, asked map[query]bool) (map[string]string, error) {
	hashes, err := sourceHashes(entry, func(q query) (*answer, error) {
		asked[q] = true
		return l.ask(ctx, q, labels.Everything())
	})
	if err != nil || hashes == nil || entry.Rotated || entry.Pending != 0 || maps.Equal(hashes, entry.Copied) {
		return nil, err
	}
	// The shared answer may be older than what the executor read.
	hashes, err = sourceHashes(entry, func(q query) (*answer, error) { return l.read(ctx, q) })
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
			data, _ := source.fields["data"].(map[string]any)
			hash, _ = data[part.Key].(string)
		}
		hashes[part.Source()], complete = hash, complete && hash != ""
	}
	if !complete {
		return nil, nil
	}
	return hashes, nil
}

func (s *queries) keepOnlySources(inc *incarnation, keep map[query]bool) {
	for q := range s.asked[inc] {
		if q.sourceIn != "" && !keep[q] {
			s.release(inc, q)
		}
	}
}

// fetchSource reads through the executor, which redacts it with the key that the copy's hashes were made with.
func (w *Worker) fetchSource(ctx context.Context, q query, into *answer) error {
	raw, err := w.config.Executor(q.sourceIn).Read(ctx, q.ref(), q.kind.Version, q.as)
	if err != nil {
		return err
	}
	fields := map[string]any{}
	if raw != nil {
		if fields, err = (kube.Object{Raw: raw}).Fields(); err != nil {
			return err
		}
		into.objects = []usedObject{{Metadata: kube.Metadata{Namespace: q.namespace, Name: q.name}, fields: map[string]any{"data": fields["data"]}}}
	}
	into.digest = events.Digest(fields["data"])
	return nil
}

// isSourceWatch is true of the one watch of a remote cluster that is not of children.
func isSourceWatch(watch events.Watch) bool {
	return watch.Role == events.RoleReference && watch.Group == secretKind.Group && watch.Kind == secretKind.Kind
}
