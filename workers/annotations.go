package workers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

var errSecretChanged = errors.New("it has changed since it was last observed")

// withAnnotations gives a redacted Secret's fields with the text of the named annotations in place of their hashes.
// The fields may be shared, so they are not changed.
func withAnnotations(fields map[string]any, readable map[string]string, names []string) map[string]any {
	if len(readable) == 0 || len(names) == 0 {
		return fields
	}
	metadata, _ := fields["metadata"].(map[string]any)
	annotations, _ := metadata["annotations"].(map[string]any)
	if len(annotations) == 0 {
		return fields
	}
	fields, metadata, annotations = maps.Clone(fields), maps.Clone(metadata), maps.Clone(annotations)
	fields["metadata"], metadata["annotations"] = metadata, annotations
	for _, name := range names {
		if text, ok := readable[name]; ok && annotations[name] != nil {
			annotations[name] = text
		}
	}
	return fields
}

// readAnnotations asks the cluster for the named annotations of a Secret, where the world has only their hashes.
func (l *look) readAnnotations(ctx context.Context, ref events.Ref, seen kube.Metadata, fields map[string]any, names []string) (map[string]any, error) {
	name := ref.KubeName("v1")
	hashed := func(annotation string) bool { return kube.IsRedacted(seen.Annotations[annotation]) }
	if !name.IsSecret() || ref.Target != events.Local || !slices.ContainsFunc(names, hashed) {
		return fields, nil
	}
	secret, err := l.config.Cluster.Get(ctx, name)
	if err != nil && !kube.Absent(err) {
		return nil, fmt.Errorf("reading the annotations of %s: %w", ref, err)
	}
	if secret.UID != seen.UID || secret.ResourceVersion != seen.ResourceVersion {
		return nil, fmt.Errorf("%s: %w", ref, errSecretChanged)
	}
	readable, err := kube.ReadableAnnotations(secret)
	return withAnnotations(fields, readable, names), err
}
