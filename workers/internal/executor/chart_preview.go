package executor

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// changedHash stands in a preview for the hash of a value, which only an installation has the key for.
const changedHash = "changed"

// PreviewRender renders a chart as an order asks, and neither reads nor writes a saved render. Deployed may be nil.
// A Secret's value counts as unchanged if the cluster has the same, or if the Secret cannot be read.
func (e *Executor) PreviewRender(ctx context.Context, order Order, deployed *events.Rendered) events.Result {
	chart := *order.Command.Chart
	chart.Previous, order.Command.Chart = "", &chart
	t := e.begin(order, nil)
	t.isPreview = true
	return chartEffect(func(t *try, ctx context.Context) error {
		saved, err := t.renderAnew(ctx)
		if err == nil {
			err = t.compareSecrets(ctx, saved, cmp.Or(deployed, &events.Rendered{}))
		}
		if err == nil {
			t.rendered = &saved.Rendered
		}
		if err == nil && deployed != nil && hasSameSecrets(t.rendered, deployed) {
			keepChecksums(t.rendered, deployed)
		}
		return err
	})(t, ctx).Result
}

func (t *try) compareSecrets(ctx context.Context, saved *savedRender, deployed *events.Rendered) error {
	keeper := &passwordKeeper{try: t, previous: &savedRender{Rendered: *deployed}}
	for _, object := range saved.Rendered.All() {
		for _, field := range object.Secrets {
			live, err := keeper.earlierValue(ctx, object.Object, field.Key)
			if err != nil {
				return err
			}
			part, before := &field.Parts[0], keeper.previousPart(object.Object, field.Key)
			if before.Hash != "" && (live == nil || bytes.Equal(live, saved.SecretValues[part.Hash])) {
				*part = before
			} else {
				part.Hash = changedHash
			}
		}
	}
	return nil
}

// hasSameSecrets follows [try.compareSecrets].
func hasSameSecrets(preview, deployed *events.Rendered) bool {
	secretsOf := func(rendered *events.Rendered) []events.ChartObject {
		return slices.DeleteFunc(slices.Clone(rendered.All()), func(object events.ChartObject) bool { return len(object.Secrets) == 0 })
	}
	return slices.EqualFunc(secretsOf(preview), secretsOf(deployed), func(a, b events.ChartObject) bool {
		return reflect.DeepEqual(a.Secrets, b.Secrets) && (a.Hash == b.Hash || bytes.Contains(a.Manifest, []byte(changedChecksum)))
	})
}
