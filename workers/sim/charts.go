package sim

import (
	"context"
	"encoding/base64"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// helmPort is a process's way to the suite's Helm.
type helmPort struct {
	charts.Helm
	process *process
	// site is where the renders are for.
	site *site
}

func (p *process) helm(site *site) charts.Helm {
	switch {
	case p.suite.design != nil:
		return helmPort{modelHelm{entropy: p.entropy}, p, site}
	case p.suite.helm != nil:
		return helmPort{p.suite.helm, p, site}
	}
	return nil
}

func (h helmPort) Fetch(ctx context.Context, source charts.Source, login map[string][]byte) (charts.Archive, error) {
	return call(ctx, h.process, reads, "fetch", anArchive, func() (charts.Archive, error) { return h.Helm.Fetch(ctx, source, login) })
}

// Render has the cluster serve each kind that a chart makes, as it does those of templates.
func (h helmPort) Render(ctx context.Context, request charts.Request) (charts.Rendering, error) {
	rendering, err := h.Helm.Render(ctx, request)
	for _, object := range rendering.All() {
		if object.Kind.Kind == "CustomResourceDefinition" {
			crd, _ := kube.Object{Raw: object.Manifest}.Fields() // Helm has parsed it.
			h.site.Define(crd)
		}
	}
	for _, object := range rendering.All() {
		if h.site.Serve(object.Kind, true) {
			kind := object.Kind
			h.process.assumed["kind "+kind.String()] = kind.String() + " is served and namespaced; add its CRD to the files if it is not"
		}
	}
	return rendering, err
}

// watchChartKind has the bridges watch a kind that a chart has rendered, those that start later too.
func (s *simulation) watchChartKind(kind events.ChartKind) {
	if slices.Contains(s.chartKinds, kind) {
		return
	}
	s.chartKinds = append(s.chartKinds, kind)
	for _, p := range s.processes {
		if p.site != nil {
			p.watchAll(s.chartSources(p.site))
		}
	}
}

func (s *simulation) chartSources(site *site) (sources []events.Source) {
	for _, kind := range s.chartKinds {
		if kind.Remote == (site != s.hub) {
			watch := events.Watch{Target: site.name, Role: events.RoleChild, Group: kind.Group, Kind: kind.Kind}
			sources = append(sources, events.Source{Watch: watch, Version: kind.Version})
		}
	}
	return sources
}

// makeUpForCharts adds Reckon's own namespace, in which renders are saved.
func (s *Suite) makeUpForCharts(revision *workflow.Revision) {
	if revision.Needs().Charts() {
		s.add(manifestOf("v1", "Namespace", ownNamespace, tree{}))
	}
}

// asApply gives a command that wants the same Secrets as a render, so that they are made up in the same way.
func asApply(request *events.ChartRequest) events.Command {
	command := events.Command{Object: events.Ref{Namespace: request.Namespace}, Desired: &events.Desired{}}
	for _, value := range request.Secrets {
		command.Desired.Secrets = append(command.Desired.Secrets, events.SecretField{Parts: value.Parts})
	}
	return command
}

func decoded(text string) string {
	plain, _ := base64.StdEncoding.DecodeString(text) // Anything else is no value.
	return string(plain)
}
