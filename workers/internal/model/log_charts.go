package model

import (
	"context"

	"github.com/reckon-dev/reckon/events"
)

// PutChart is [store.Store.PutChart]. An archive is kept, and lost, as a revision is.
func (l *Log) PutChart(ctx context.Context, digest string, archive []byte) error {
	return l.PutRevision(ctx, digest, archive)
}

// Chart is [store.Store.Chart].
func (l *Log) Chart(ctx context.Context, digest string) ([]byte, error) {
	return l.Revision(ctx, digest)
}

// PutChartKind is [store.Store.PutChartKind]. Whoever runs the model's bridges is told of the kind.
func (l *Log) PutChartKind(_ context.Context, _ string, kind events.ChartKind) error {
	if l.OnChartKind != nil {
		l.OnChartKind(kind)
	}
	return nil
}
