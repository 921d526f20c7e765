package engine_test

import (
	"fmt"

	"github.com/reckon-dev/reckon/events"
)

// chartValues are those of the one chart that a stage renders, whatever its name.
type chartValues struct {
	// Value goes in a ConfigMap and a Deployment. "typo" fails the render.
	Value string `json:"value"`
	// Size, unless it is 0, gives a claim.
	Size  int  `json:"size"`
	Hooks bool `json:"hooks"`
	CRDs  bool `json:"crds"`
	// HookStays gives only a hook that no policy deletes.
	HookStays bool `json:"hookStays"`
	// Token is only there to be a secretValue.
	Token any `json:"token"`
}

// chartResult carries out a command about a chart. Renders outlast a lost history, as they do in a cluster.
func (s *stage) chartResult(command events.Command) events.Result {
	chart, result := command.Chart, events.Result{Outcome: events.Returned}
	switch {
	case !command.Traits().Renders:
	case chart.Request == nil && s.renders[chart.Render] == nil:
		return events.Result{Outcome: events.Failed, Reason: events.ReasonRenderLost}
	case chart.Request == nil:
		result.Rendered = s.renders[chart.Render]
	case parse[chartValues](s, string(chart.Request.Values)).Value == "typo":
		return events.Result{Outcome: events.Failed, Reason: "InvalidValues", Message: "value: must not be a typo"}
	default:
		result.Rendered = s.renderChart(chart)
		s.renders[chart.Render] = result.Rendered
	}
	return result
}

func (s *stage) renderChart(chart *events.ChartCommand) *events.Rendered {
	request := chart.Request
	values := parse[chartValues](s, string(request.Values))
	object := func(group, kind, name string, fields any) events.ChartObject {
		manifest := s.encode(fields)
		ref := events.Ref{Group: group, Kind: kind, Namespace: request.Namespace, Name: request.Release + "-" + name}
		return events.ChartObject{Object: ref, Version: "v1", Manifest: manifest, Hash: events.Digest(manifest)}
	}
	nothing, given := struct{}{}, map[string]string{"value": values.Value}
	login := object("", "Secret", "login", nothing)
	login.Secrets = []events.SecretField{{Key: "password", Parts: []events.SecretPart{{Render: chart.Render, Hash: "redacted:1", Generated: true}}}}
	rendered := &events.Rendered{
		ID: chart.Render, Key: request.Key(), Source: request.Source(), Release: request.Release, Namespace: request.Namespace,
		Chart: request.Name, Version: request.Version, Archive: "sha256:0123456789abcdef",
		Objects: []events.ChartObject{login, object("", "ConfigMap", "config", map[string]any{"data": given})},
	}
	if values.Size > 0 {
		rendered.Objects = append(rendered.Objects, object("", "PersistentVolumeClaim", "data", nothing))
	}
	rendered.Objects = append(rendered.Objects, object("apps", "Deployment", "server", map[string]any{"spec": given}))
	if values.CRDs {
		rendered.CRDs = []string{"things.example.com"}
	}
	if values.HookStays {
		rendered.Hooks = []events.ChartHook{{ChartObject: object("", "ServiceAccount", "account", nothing), Events: []string{"pre-install"}}}
	}
	if values.Hooks {
		changes := []string{"pre-install", "pre-upgrade"}
		rendered.Hooks = []events.ChartHook{
			{ChartObject: object("", "ServiceAccount", "account", nothing), Events: changes, DeleteOnSuccess: true},
			{ChartObject: object("batch", "Job", "migrate", nothing), Events: changes, DeleteOnSuccess: true},
			{ChartObject: object("batch", "Job", "undo", nothing), Events: []string{"post-rollback"}},
			{ChartObject: object("batch", "Job", "farewell", nothing), Events: []string{"pre-delete", "post-delete"}},
			{ChartObject: object("", "Pod", "check", nothing), Events: []string{"test"}},
		}
	}
	return rendered
}

// rotateChartSource tells of a new value in a Secret that the newest render of the only release was given.
func (s *stage) rotateChartSource() {
	release := s.state.Releases[0]
	s.play(events.ChartSourcesRotated{Release: release.ID, Render: release.Renders[len(release.Renders)-1].ID, Sources: []string{"source/token"}})
}

func describeChartCommand(command events.Command) string {
	text := fmt.Sprintf("%s %s", command.Verb, command.Subject())
	switch chart := command.Chart; {
	case chart.Request != nil:
		return fmt.Sprintf("%s %s revision=%d upgrade=%t", text, chart.Request.Values, chart.Revision, chart.Upgrade)
	case chart.Release == "":
		return fmt.Sprintf("%s, keeping %d", text, len(chart.Keep))
	}
	return text
}
