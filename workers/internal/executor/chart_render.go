package executor

import (
	"bytes"
	"context"
	"encoding/base64"
	"strconv"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// chartEffect makes the effect of a command about a chart, from a function that has only to say what stopped it.
func chartEffect(do func(*try, context.Context) error) func(*try, context.Context) Report {
	return func(t *try, ctx context.Context) Report {
		if t.command.Chart == nil {
			return failed(events.ReasonInvalid, "the command names no chart")
		}
		t.cluster = t.Cluster.As(t.command.As)
		err := do(t, ctx)
		report := Report{Result: events.Result{Outcome: events.Returned, Rendered: t.rendered}}
		if charts.ReasonOf(err) != "" {
			report = ChartFailure(err)
		} else if err != nil {
			report = t.explain(err)
		}
		// A render that a Secret's value has spoilt is tried again when that value changes.
		if report.Result.Outcome != events.Delayed {
			report.Result.Copied = t.copied
		}
		return report
	}
}

// ChartFailure is the report of a chart that cannot be fetched or rendered.
func ChartFailure(err error) Report {
	switch reason := charts.ReasonOf(err); reason {
	case "":
		return delayed(events.ReasonUnavailable, "%s", rootCause(err))
	case charts.Unavailable, charts.Denied:
		return delayed(events.Reason(reason), "%s", clip(err.Error()))
	default:
		return failed(events.Reason(reason), "%s", clip(err.Error()))
	}
}

// render gives the command's render. Whichever try saves it first decides what it is, so a chart's random values are drawn once.
func (t *try) render(ctx context.Context) error {
	chart := t.command.Chart
	saved, err := t.readSaved(ctx, chart.Render)
	switch {
	case err != nil:
		return err
	case saved == nil && chart.Request == nil:
		return errRenderLost
	case saved == nil:
		saved, err = t.renderAnew(ctx)
		if err == nil && saved.Rendered.ID == chart.Render {
			saved, err = t.save(ctx, saved)
		}
		if err != nil {
			return err
		}
	}
	t.rendered, t.copied = &saved.Rendered, saved.Copied
	return nil
}

// renderAnew gives the previous render if the chart would be given the same again, as when a Secret was deleted and made again.
func (t *try) renderAnew(ctx context.Context) (*savedRender, error) {
	chart, archive := t.command.Chart, t.order.Archive
	if t.Helm == nil || archive == nil {
		return nil, stop(failed(events.ReasonInvalid, "this executor cannot render charts"))
	}
	values, err := t.chartValues(ctx)
	if err != nil {
		return nil, err
	}
	previous, err := t.readSaved(ctx, chart.Previous)
	if err != nil {
		return nil, err
	}
	saved := &savedRender{Format: events.Format, Copied: t.copied, Values: kube.Encode(values), Revision: chart.Revision}
	if previous != nil && previous.Rendered.Key == chart.Request.Key() && bytes.Equal(previous.Values, saved.Values) {
		previous.Copied = t.copied
		return previous, nil
	}
	request := charts.Request{
		Archive: archive.Data, Release: chart.Request.Release, Namespace: chart.Request.Namespace,
		Revision: chart.Revision, Upgrade: chart.Upgrade, Values: values, Lookup: t.lookUp,
	}
	if request.Capabilities, err = t.capabilities(ctx); err != nil {
		return nil, err
	}
	if chart.Resource != "" {
		return saved, t.renderFirst(ctx, request, saved)
	}
	return saved, t.renderWith(ctx, request, previous, saved)
}

// renderWith fills in a render, and keeps the passwords of the previous one, which may be nil.
func (t *try) renderWith(ctx context.Context, request charts.Request, previous, saved *savedRender) error {
	chart, archive := t.command.Chart, t.order.Archive
	if previous != nil {
		for _, hook := range previous.Rendered.Hooks {
			t.hookObjects = append(t.hookObjects, hook.Object)
		}
	}
	passwords := &passwordKeeper{try: t, previous: previous}
	rendering, err := passwords.render(ctx, request)
	if err != nil {
		return err
	}
	saved.Rendered = events.Rendered{
		ID: chart.Render, Key: chart.Request.Key(), Source: chart.Request.Source(), Release: request.Release, Namespace: request.Namespace,
		Chart: rendering.Chart.Name, Version: rendering.Chart.Version, Archive: archive.Digest, Manifest: archive.ManifestDigest,
	}
	return (&placer{try: t, rendering: rendering, passwords: passwords, saved: saved}).placeAll(ctx)
}

// capabilities are those of `helm template` for a cluster that cannot tell its own, such as the simulator's.
func (t *try) capabilities(ctx context.Context) (charts.Capabilities, error) {
	cluster, canTell := t.Cluster.(interface {
		Capabilities(context.Context) (charts.Capabilities, error)
	})
	if !canTell {
		return charts.Capabilities{}, nil
	}
	capabilities, err := cluster.Capabilities(ctx)
	if err != nil {
		return capabilities, stop(delayed(events.ReasonUnavailable, "cannot list the cluster's kinds: %s", rootCause(err)))
	}
	return capabilities, nil
}

// chartValues gives the request's values, with those from Secrets in their places.
func (t *try) chartValues(ctx context.Context) (charts.Values, error) {
	request := t.command.Chart.Request
	values := map[string]any{}
	if len(request.Values) > 0 {
		values, _ = kube.Object{Raw: request.Values}.Fields()
	}
	sources := map[string]kube.Object{}
	var refusal error
	for _, value := range request.Secrets {
		var text charts.SecretText
		for _, part := range value.Parts {
			if part.Secret == "" {
				text = append(text, charts.Part{Text: part.Text})
				continue
			}
			secret, err := t.secretValue(ctx, part, sources)
			if err != nil {
				return nil, err
			}
			if t.command.As == "" && charts.MayAddFields(secret) {
				refusal = stop(failed(events.ReasonInvalid, "the secret value %s has several lines, with which it could have the chart make any object; "+
					"give the chart the Secret's name if it takes one, or set spec.serviceAccount", part.Source()))
			}
			text = append(text, charts.Part{Text: secret, Secret: true})
		}
		if !setAt(values, value.Path, text) {
			return nil, stop(failed(events.ReasonInvalid, "the values have no place for a secret one"))
		}
	}
	return values, refusal
}

func (t *try) secretValue(ctx context.Context, part events.SecretPart, sources map[string]kube.Object) (string, error) {
	name := kube.Name{Kind: secretsV1, Namespace: t.command.Chart.Request.Namespace, Name: part.Secret}
	if !sources[name.Name].Exists() {
		source, err := t.getSource(ctx, name)
		if err != nil {
			return "", err
		}
		sources[name.Name] = source
	}
	value, found := kube.SecretData(sources[name.Name])[part.Key]
	if !found {
		return "", missingKey(name.Name, part.Key)
	}
	if t.copied == nil {
		t.copied = map[string]string{}
	}
	t.copied[part.Source()] = t.Redactor.Hash(sources[name.Name].UID, base64.StdEncoding.EncodeToString(value))
	return string(value), nil
}

// setAt replaces the value at a path, and reports whether there is such a place.
func setAt(tree any, path []string, value any) bool {
	if len(path) == 0 {
		return false
	}
	switch tree := tree.(type) {
	case map[string]any:
		if len(path) > 1 || tree == nil {
			return setAt(tree[path[0]], path[1:], value)
		}
		tree[path[0]] = value
		return true
	case []any:
		index, err := strconv.Atoi(path[0])
		if err != nil || index < 0 || index >= len(tree) {
			return false
		}
		if len(path) > 1 {
			return setAt(tree[index], path[1:], value)
		}
		tree[index] = value
		return true
	}
	return false
}
