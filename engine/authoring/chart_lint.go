package authoring

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/authoring/admission"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Lint renders each chart, and adds a problem at the Workflow's own line for what the chart or a cluster would refuse.
// It does nothing if there are errors already.
func (c Charts) Lint(ctx context.Context) {
	if c.Problems.Errors() != nil {
		return
	}
	for _, revision := range c.Revisions {
		var report document.Report
		for _, call := range c.chartCalls(revision) {
			result := c.render(ctx, call, false)
			if result.err == nil {
				c.manifests(&report, call, result)
			} else {
				c.reportFailure(&report, call, result)
			}
			if result.archive != nil && charts.ReasonOf(result.err) != charts.InvalidValues {
				contents, _ := c.Helm.Contents(ctx, result.archive) // The render has reported a chart that cannot be read.
				warnOfMisspeltValues(&report, call.node.Get("values"), contents.Defaults)
			}
		}
		c.Problems = append(c.Problems, report.Problems()...)
	}
}

var unknownProperties = regexp.MustCompile(`^additional propert(?:y|ies) '(.*)' not allowed$`)

func (c Charts) reportFailure(report *document.Report, call chartCall, result chartResult) {
	// A chart's own message may have many lines.
	message := strings.Join(strings.Fields(result.unknowns.restoreText(result.err.Error())), " ")
	failure, _ := errors.AsType[*charts.Error](result.err)
	pullSecret := call.node.Get("pullSecret")
	switch reason := charts.ReasonOf(result.err); {
	case result.doubtful:
		report.Warnf(call.node.AtKey(), "was not checked in full, since some of it is known only at run time: %s", message)
	case reason == charts.Unavailable:
		report.Warnf(call.node.AtKey(), "was not checked, nor were its values: %s", message)
	case reason == charts.Denied && pullSecret.Present() && c.login(call) == nil:
		report.Warnf(pullSecret, "the chart and its values were not checked, since its repository wants a login; add the Secret to the files, and name it here with no expression")
	case reason == charts.Denied:
		report.Errorf(call.node.Get("repository"), "%s", message)
	case reason == charts.NotFound:
		report.Errorf(call.node.Get("version"), "%s", message)
	case reason == charts.DigestMismatch:
		report.Errorf(call.node.Get("digest"), "%s", message)
	case failure != nil && failure.Violations != nil:
		for _, violation := range failure.Violations {
			reportViolation(report, call, violation)
		}
	default:
		report.KeyErrorf(call.node, "for %s: %s", call.instance, message)
	}
}

func reportViolation(report *document.Report, call chartCall, violation charts.Violation) {
	n := call.node.Get("values").At(violation.Path)
	if match := unknownProperties.FindStringSubmatch(violation.Message); match != nil {
		for _, key := range strings.Split(match[1], "', '") {
			report.KeyErrorf(n.Get(key), "the schema of chart %s has no such value", call.request.Name)
		}
		return
	}
	whose := ""
	if !n.Present() || strings.Contains(n.Text(), "${") {
		whose = " for " + call.instance
	}
	report.Errorf(n, "the schema of chart %s refuses this%s: %s", call.request.Name, whose, violation.Message)
}

// warnOfMisspeltValues finds keys that are nearly those of the defaults. Helm passes over them in silence.
func warnOfMisspeltValues(report *document.Report, values document.Node, defaults map[string]any) {
	for _, key := range values.Keys() {
		value, known := defaults[key]
		if known {
			warnOfMisspeltValues(report, values.Get(key), kube.MapAt(value))
			continue
		}
		// A key that is given too is not the one that was meant.
		others := slices.DeleteFunc(document.SortedKeys(defaults), func(other string) bool { return values.Get(other).Present() })
		nearest := document.Nearest(key, others)
		if nearest != "" && document.EditDistance(strings.ToLower(key), strings.ToLower(nearest)) <= 2 {
			report.Warnf(values.Get(key).AtKey(), "is not among the chart's defaults, so it may have no effect; did you mean %s?", nearest)
		}
	}
}

// admitChartObject reports at the chart what an API server would refuse of one of its objects.
func (c Charts) admitChartObject(report *document.Report, call chartCall, name string, manifest map[string]any) {
	var found document.Report
	// A server takes a null, of which charts give many, for a field that is absent.
	value, _ := document.Canonical(manifest)
	n := document.Node{Value: value}
	c.checker(&found, admission.Rendered, false).Object(n, kindAt(n))
	for _, problem := range found.Problems().Errors() {
		report.KeyErrorf(call.node, "for %s it gives a %s that would be refused: %s", call.instance, name, problem.Error())
	}
}
