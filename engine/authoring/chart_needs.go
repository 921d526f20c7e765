package authoring

import (
	"context"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/authoring/rbac"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Needs gives what a revision's charts do in the local cluster: for the instances in the files, and for made-up
// ones that try each switch of the spec, at an install and at an upgrade. The error is a [document.Problems].
func (c Charts) Needs(ctx context.Context, revision *workflow.Revision) (rbac.Charts, error) {
	var needs rbac.Charts
	if !revision.Needs().LocalCharts {
		return needs, nil
	}
	var report document.Report
	rendered := map[*workflow.Resource]bool{}
	given := c.chartCalls(revision)
	for i, call := range slices.Concat(given, c.variantCalls(revision)) {
		if call.resource.Targets != nil {
			continue
		}
		needs.ReadsSecrets = needs.ReadsSecrets || call.node.Get("pullSecret").Present() || call.resource.Template.CopiesSecret()
		call = call.forAnyInstance()
		installed := c.render(ctx, call, false)
		if installed.err != nil && i < len(given) {
			c.reportFailure(&report, call, installed)
		}
		rendered[call.resource] = rendered[call.resource] || installed.err == nil
		// Some charts cannot be upgraded without the Secrets that they would look up.
		for _, result := range []chartResult{installed, c.render(ctx, call, true)} {
			addNeeds(&needs, result)
		}
	}
	if report.Problems() != nil {
		return needs, report.Problems()
	}
	for _, resource := range revision.Resources {
		if resource.Chart != nil && resource.Targets == nil && !rendered[resource] {
			source := c.Sources[slices.Index(c.Revisions, revision)]
			return needs, document.Problems{source.Problem(document.Path{"spec", "resources"}, "what chart "+resource.Chart.Name+" makes is not known; add an instance that uses it, and that `reckon render` accepts")}
		}
	}
	return needs, nil
}

// forAnyInstance makes the release and the namespace unknown if an instance decides them, to show which names follow from those.
func (call chartCall) forAnyInstance() chartCall {
	for field, value := range map[string]*string{"release": &call.request.Release, "namespace": &call.request.Namespace} {
		if n := call.node.Get(field); !n.Present() || strings.Contains(n.Text(), "${") {
			*value = placeholderStart + field + ")"
		}
	}
	return call
}

func addNeeds(needs *rbac.Charts, result chartResult) {
	needs.LookedUp = append(needs.LookedUp, result.lookups...)
	needs.HasCRDs = needs.HasCRDs || len(result.CRDs) > 0
	needs.CRDs = append(needs.CRDs, crdsIn(result.All())...)
	variesByInstance := func(name string) bool { return result.unknowns.restoreText(name) != name }
	var access []map[string]any
	for _, object := range result.All()[len(result.CRDs):] {
		if !slices.Contains(needs.Made, object.Kind) {
			needs.Made = append(needs.Made, object.Kind)
		}
		if object.Group == "rbac.authorization.k8s.io" {
			manifest, _ := kube.Object{Raw: object.Manifest}.Fields()
			access = append(access, manifest)
		}
	}
	needs.AddAccess(access, variesByInstance)
}
