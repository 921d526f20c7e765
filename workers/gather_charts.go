package workers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// chartKindsIn lists the kinds that an instance's charts have rendered in a target. A deleted namespace takes the
// checkpoint along, so a teardown also asks the saved renders.
func (g *gatherer) chartKindsIn(ctx context.Context, turn *engine.Turn, target string) (kinds []kube.Kind, err error) {
	hasCharts := g.revision() != nil && g.revision().Needs().Charts()
	if turn.Deletion != nil && hasCharts {
		kinds, err = g.target(target, "").RenderedKinds(ctx, g.inc.id.Incarnation)
		if err != nil && !forbidden(err) {
			return nil, fmt.Errorf("reading its saved renders: %w", err)
		}
	}
	for _, rendered := range turn.ChartKinds {
		if rendered.Remote == (target != events.Local) {
			kinds = append(kinds, kube.Kind{Group: rendered.Group, Version: rendered.Version, Kind: rendered.Kind})
		}
	}
	return kinds, nil
}

// mayBeUnwatched is true of a chart's object whose kind the history has lost, since bridges learn that from the history.
func mayBeUnwatched(state *engine.State, entry *engine.Entry) bool {
	ref := entry.Object
	return entry.Release != "" && !slices.ContainsFunc(state.ChartKinds, func(kind events.ChartKind) bool {
		return kind.Group == ref.Group && kind.Kind == ref.Kind && kind.Remote == (ref.Target != events.Local)
	})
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
