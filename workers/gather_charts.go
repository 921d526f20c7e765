package workers

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// withChartKinds adds to some kinds those that an instance's charts have rendered, on the hub or in targets.
func withChartKinds(kinds []kube.Kind, state *engine.State, remote bool) []kube.Kind {
	for _, rendered := range state.ChartKinds {
		isListed := slices.ContainsFunc(kinds, func(kind kube.Kind) bool { return kind.Group == rendered.Group && kind.Kind == rendered.Kind })
		if rendered.Remote == remote && !isListed {
			kinds = append(slices.Clip(kinds), kube.Kind{Group: rendered.Group, Version: rendered.Version, Kind: rendered.Kind})
		}
	}
	return kinds
}

// learnChartRotations tells the turn of each render whose secretValue sources have changed since.
func (g *gatherer) learnChartRotations(ctx context.Context, turn *engine.Turn, asked map[query]bool) {
	if turn.Deletion != nil {
		return
	}
	for _, release := range slices.Clone(turn.Releases) {
		for _, render := range release.Renders {
			if render.Outdated || render.Rotated != nil || !turn.Reachable(release.Target) {
				continue
			}
			rotated, err := rotatedOf(release, render, func(q query) (*answer, error) {
				asked[q] = true
				return g.ask(ctx, q, labels.Everything())
			})
			if rotated != nil { // the shared answer may be older than what the executor read
				rotated, err = rotatedOf(release, render, func(q query) (*answer, error) { return g.runQuery(ctx, q) })
			}
			if err != nil {
				g.retryIn(ctx, longestPause, err)
			} else if rotated != nil {
				turn.Learn(events.ChartSourcesRotated{Release: release.ID, Render: render.ID, Sources: rotated})
			}
		}
	}
}

// rotatedOf lists the values that differ from those that a render was given. It is nil while any is missing: the release then keeps what it has.
func rotatedOf(release *engine.Release, render *engine.ChartRender, read func(query) (*answer, error)) (rotated []string, err error) {
	complete := true
	for _, source := range slices.Sorted(maps.Keys(render.Copied)) {
		name, key, _ := strings.Cut(source, "/")
		known, err := read(query{kind: secretKind, sourceIn: release.Target, namespace: render.Namespace, name: name, as: render.As})
		if err != nil {
			return nil, err
		}
		hash := ""
		for _, secret := range known.objects {
			hash = kube.TextAt(secret.fields, "data", key)
		}
		complete = complete && hash != ""
		if hash != render.Copied[source] {
			rotated = append(rotated, source)
		}
	}
	if !complete {
		return nil, nil
	}
	return rotated, nil
}
