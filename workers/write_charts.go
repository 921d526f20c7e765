package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// chartLog is the part of a [Log] that keeps what charts need.
type chartLog interface {
	PutChart(ctx context.Context, digest string, archive []byte) error
	Chart(ctx context.Context, digest string) ([]byte, error)
	PutChartKind(ctx context.Context, revision string, kind events.ChartKind) error
}

// fetchedLasts is how long a repository is believed, so that many new instances, or many tries, ask it once.
const fetchedLasts = time.Minute

// chartAccess is a version of a chart, and the login that it was fetched with. Another login has to prove itself.
type chartAccess struct {
	source                charts.Source
	namespace, pullSecret string
}

type fetchedChart struct {
	digest, manifestDigest string
	at                     time.Time
}

// revisionKind is a kind that an instance of a revision has rendered.
type revisionKind struct {
	revision string
	events.ChartKind
}

// attachArchive adds to the order for a new render, or for a hand-back, the chart's archive. If that cannot be had, it gives the report of the try.
func (l *look) attachArchive(ctx context.Context, order *executor.Order) (_ executor.Report, refused bool) {
	chart := order.Command.Chart
	if chart == nil || chart.Request == nil && chart.Archive == "" {
		return executor.Report{}, false
	}
	archive, err := l.archiveOf(ctx, chart)
	if chart.Request == nil && errors.Is(err, events.ErrNotStored) { // the executor says what follows from that
		return executor.Report{}, false
	}
	if err != nil {
		return unfetched(err), true
	}
	order.Archive = &archive
	return executor.Report{}, false
}

// archiveOf asks the repository only for a version that the release has not had, or that the store has lost.
func (l *look) archiveOf(ctx context.Context, chart *events.ChartCommand) (charts.Archive, error) {
	if chart.Request == nil {
		return l.storedArchive(ctx, fetchedChart{digest: chart.Archive})
	}
	access := l.accessTo(chart)
	var last fetchedChart
	l.locked(func() { last = l.fetched[access] })
	// A folder is read again for each render, but a hand-back is of what was rendered.
	mayHaveChanged := charts.IsLocal(access.source.Repository) && chart.Helm == nil
	if chart.Archive != "" && !mayHaveChanged {
		last = fetchedChart{digest: chart.Archive, at: l.now()}
	}
	if !mayHaveChanged && l.now().Sub(last.at) < fetchedLasts {
		archive, err := l.storedArchive(ctx, last)
		if !errors.Is(err, events.ErrNotStored) {
			return archive, err
		}
	}
	var archive charts.Archive
	var err error
	l.callOut(func() { archive, err = l.fetchChart(ctx, l.config.Helm, access, chart.Archive, l.revision().User) })
	if charts.ReasonOf(err) == charts.Unavailable {
		if stored, storedErr := l.storedArchive(ctx, last); storedErr == nil {
			return stored, nil
		}
	}
	if err == nil {
		err = l.config.Log.PutChart(ctx, archive.Digest, archive.Data)
	}
	if err == nil {
		l.locked(func() { l.fetched[access] = fetchedChart{archive.Digest, archive.ManifestDigest, l.now()} })
	}
	return archive, err
}

func (l *look) storedArchive(ctx context.Context, known fetchedChart) (charts.Archive, error) {
	if known.digest == "" {
		return charts.Archive{}, events.ErrNotStored
	}
	data, err := l.config.Log.Chart(ctx, known.digest)
	return charts.Archive{Data: data, Digest: known.digest, ManifestDigest: known.manifestDigest}, err
}

func (g *gatherer) accessTo(chart *events.ChartCommand) chartAccess {
	request := chart.Request
	access := chartAccess{source: charts.Source{Repository: request.Repository, Name: request.Name, Version: request.Version, Digest: request.Digest}}
	if chart.PullSecret != "" {
		access.namespace, access.pullSecret = cmp.Or(g.instance().Namespace, request.Namespace), chart.PullSecret
	}
	return access
}

// fetchChart reads any pull Secret as a user. Unless pinned is empty, the archive must have that digest.
func (g *gatherer) fetchChart(ctx context.Context, helm charts.Helm, access chartAccess, pinned, user string) (charts.Archive, error) {
	if helm == nil {
		return charts.Archive{}, charts.Errorf(charts.InvalidChart, "charts cannot be fetched here")
	}
	var login map[string][]byte
	if access.pullSecret != "" {
		secret, err := g.clusterAs(user).Get(ctx, kube.Name{Kind: secretKind, Namespace: access.namespace, Name: access.pullSecret})
		switch {
		case kube.Absent(err):
			return charts.Archive{}, await(events.ReasonMissingSecret, events.Ref{}, "its pullSecret, Secret/%s, does not exist in namespace %s", access.pullSecret, access.namespace)
		case forbidden(err):
			return charts.Archive{}, await(events.ReasonForbidden, events.Ref{}, "its pullSecret cannot be read: %v", err)
		case err != nil:
			return charts.Archive{}, err
		}
		login = kube.SecretData(secret)
	}
	archive, err := helm.Fetch(ctx, access.source, login)
	if err == nil && pinned != "" && archive.Digest != pinned && !charts.IsLocal(access.source.Repository) {
		err = charts.Errorf(charts.DigestMismatch, "the repository now has another archive under this version than the release was installed from, %s; to take the new one, set digest: %s",
			pinned, archive.Digest)
	}
	return archive, err
}

// watchChartKinds stores the kinds that the instance's charts have rendered, from which every bridge learns to watch them.
func (l *look) watchChartKinds(ctx context.Context) error {
	for _, key := range chartKindsOf(l.inc.state) {
		isStored := false
		l.locked(func() { isStored = l.chartKinds[key] })
		if isStored {
			continue
		}
		if err := l.config.Log.PutChartKind(ctx, key.revision, key.ChartKind); err != nil {
			return fmt.Errorf("having its %s objects watched: %w", key.Kind, err)
		}
		l.locked(func() { l.chartKinds[key] = true })
	}
	return nil
}

func chartKindsOf(state *engine.State) (kinds []revisionKind) {
	if state.Desired == nil {
		return nil
	}
	for _, kind := range state.ChartKinds {
		kinds = append(kinds, revisionKind{state.Desired.Revision, kind})
	}
	return kinds
}
