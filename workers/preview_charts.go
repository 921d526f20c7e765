package workers

import (
	"context"
	"errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// renderChart gives the result that a render command would have. It fetches each chart once.
func (p *Previewer) renderChart(ctx context.Context, g *gatherer, command events.Command, deployed *events.Rendered) events.Result {
	access := g.accessTo(command.Chart)
	archive, isFetched := p.archives[access]
	if !isFetched {
		var err error
		archive, err = g.fetchChart(ctx, p.executor.Helm, access, command.Chart.Archive, p.revision.User)
		if err != nil {
			return unfetched(err).Result
		}
		p.archives[access] = archive
	}
	return p.executor.PreviewRender(ctx, executor.Order{Instance: g.instance(), Command: command, Archive: &archive}, deployed)
}

// unfetched is the report of a render whose chart could not be had.
func unfetched(err error) executor.Report {
	if waiting, ok := errors.AsType[awaited](err); ok {
		return executor.Report{Result: events.Result{Outcome: events.Delayed, Reason: waiting.Reason, Message: waiting.Message}}
	}
	return executor.ChartFailure(err)
}
