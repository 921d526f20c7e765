package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/rbac"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/output"
)

func newRBACCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rbac FILE...",
		Short: "Print the permissions that workflows need",
		Long: `Print a ClusterRole for each Workflow in the files. It joins Reckon's own by aggregation.
A Workflow with a serviceAccount gets a second, to bind to that account.
The last, reckon:approver:NAME, is to bind to those who may answer its approvals.

It needs no cluster. Put a custom kind's CRD among the files if its plural is irregular.

Charts are fetched and rendered to see what they make: for the instances in the files,
and with each boolean and enum of the spec. Add instances that turn on anything else.`,
		Example:           `  reckon rbac workflow.yaml | kubectl apply -f -`,
		Args:              arguments("FILE..."),
		ValidArgsFunction: completeManifests,
		RunE:              printRoles,
	}
}

func printRoles(cmd *cobra.Command, paths []string) error {
	files, err := authoring.ReadFiles(paths, cmd.InOrStdin())
	if err != nil {
		return err
	}
	documents, unreadable := authoring.Parse(files)
	bundle := authoring.Lint(documents, schemas.Builtin())
	if problems := slices.Concat(unreadable, bundle.Problems.Errors()); len(problems) > 0 {
		printProblems(cmd.ErrOrStderr(), problems)
		return errFailed
	}
	if bundle.Workflows == 0 {
		return errNoWorkflow(paths)
	}
	plurals, asksForWaves := rbac.Plurals{}, map[string]bool{}
	for _, document := range documents {
		if document.Kind == "CustomResourceDefinition" {
			plurals.Learn(document.Object)
		}
		if workflow.IsWorkflow(document) {
			asksForWaves[document.Name] = slices.ContainsFunc(workflow.RolloutOf(document).Waves, func(wave workflow.Wave) bool { return wave.Approve })
		}
	}
	client := helm.NewRepeatable(cmd.Context())
	defer client.Close()
	ofCharts := make([]rbac.Charts, len(bundle.Revisions))
	for i, revision := range bundle.Revisions {
		plurals.Learn(revision.CRD())
		ofCharts[i], err = authoring.Charts{Bundle: bundle, Helm: client}.Needs(cmd.Context(), revision)
		if err != nil {
			return failed(fmt.Errorf("the permissions for a chart cannot be told without rendering it:\n%w", err))
		}
		for _, crd := range ofCharts[i].CRDs {
			plurals.Learn(crd)
		}
	}
	for i, revision := range bundle.Revisions {
		roles := append(rbac.Roles(revision, plurals, ofCharts[i]), rbac.Approver(revision, plurals))
		if asksForWaves[revision.Name] {
			roles = append(roles, rbac.RolloutApprover(revision.Name))
		}
		for _, role := range roles {
			text, err := yaml.Marshal(role)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "---\n%s", text)
		}
		if len(ofCharts[i].Rules) > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "the charts of workflow %s make roles or bindings, so these roles hold all that those hand out; read them before you apply them\n", revision.Name)
		}
		for _, withheld := range slices.Compact(slices.Sorted(slices.Values(ofCharts[i].Withheld))) {
			fmt.Fprintf(cmd.ErrOrStderr(), "a chart of workflow %s also needs %s, which is not granted, since for all names it gives the whole cluster away; grant it for the names that you use\n", revision.Name, output.Line(withheld))
		}
		needs := revision.Needs()
		if slices.ContainsFunc(slices.Concat(needs.Children, needs.RemoteChildren), func(kind kube.Kind) bool { return kind.Group == rbacv1.GroupName }) {
			fmt.Fprintf(cmd.ErrOrStderr(), "workflow %s makes roles or bindings: also grant `bind` on each role that it binds, or the permissions that it hands out\n", revision.Name)
		}
	}
	return nil
}
