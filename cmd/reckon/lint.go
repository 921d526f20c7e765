package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/deploy/local"
	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/workers/impact"
)

func newLintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint FILE...",
		Short: "Check workflows, and instances of their kinds",
		Long: `Check every Workflow and Scenario in the files, and every instance of a kind that
they define. A FILE may be a folder, or - for standard input.

It needs no cluster: it knows Kubernetes' own kinds, and the kinds of the CRDs and
Workflows among the files. Any other kind is a warning. With --cluster it also
fails on a change that would lose or invalidate a live instance's value, or forget
a once step.

Charts are fetched, and their values checked. One that cannot be reached is a warning.`,
		Example: `  reckon lint workflow.yaml
  reckon lint --strict workflows/ crds/
  kustomize build . | reckon lint --cluster -`,
		Args:              arguments("FILE..."),
		ValidArgsFunction: completeManifests,
	}
	cluster, format := addKubeFlags(cmd), addOutputFlag(cmd)
	online := cmd.Flags().Bool("cluster", false, "check against the cluster's schemas and live instances; implied by --kubeconfig and --context")
	strict := cmd.Flags().Bool("strict", false, "fail on warnings too")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if !*online && cluster.kubeconfig == "" && cluster.context == "" {
			cluster = nil
		}
		bundle, err := lintFiles(cmd, paths, cluster)
		if err != nil {
			return err
		}
		bundle.LintDeployments()
		err = lintCharts(cmd, bundle, cluster)
		if err != nil {
			return err
		}
		_, inScenarios := bundle.Scenarios()
		bundle.Problems = append(bundle.Problems, inScenarios...)
		if *format == output.Human {
			printProblems(cmd.OutOrStdout(), bundle.Problems)
		} else if err := output.EncodeList(cmd.OutOrStdout(), *format, bundle.Problems); err != nil {
			return err
		}
		errorCount := len(bundle.Problems.Errors())
		checked := countOf(bundle.Workflows, "workflow")
		if bundle.ScenarioCount() > 0 {
			checked += " and " + countOf(bundle.ScenarioCount(), "scenario")
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%s checked: %s, %s\n", checked, countOf(errorCount, "error"), countOf(len(bundle.Problems)-errorCount, "warning"))
		if errorCount > 0 || *strict && len(bundle.Problems) > 0 {
			return errFailed
		}
		return nil
	}
	return cmd
}

// lintCharts renders for a cluster's version and kinds, unless cluster is nil.
func lintCharts(cmd *cobra.Command, bundle *authoring.Bundle, cluster *kubeFlags) error {
	client := helm.NewRepeatable(cmd.Context())
	defer client.Close()
	charts := authoring.Charts{Bundle: bundle, Helm: client}
	hasCharts := slices.ContainsFunc(bundle.Revisions, func(revision *workflow.Revision) bool { return revision.Needs().Charts() })
	if cluster != nil && hasCharts {
		api, err := cluster.client()
		if err != nil {
			return err
		}
		charts.Capabilities, err = api.Capabilities(cmd.Context())
		if err != nil {
			return err
		}
	}
	charts.Lint(cmd.Context())
	return cmd.Context().Err()
}

// lintFiles checks against the built-in schemas if cluster is nil.
func lintFiles(cmd *cobra.Command, paths []string, cluster *kubeFlags) (*authoring.Bundle, error) {
	files, err := authoring.ReadFiles(paths, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	documents, unreadable := authoring.Parse(files)
	known := schemas.Builtin()
	var client *kubeclient.Client
	if cluster != nil {
		// Only a cluster of reckon dev can have a Workflow with a local chart.
		folders := helm.NewRepeatable(cmd.Context())
		defer folders.Close()
		local.PinLocalCharts(cmd.Context(), folders, documents)
		client, err = cluster.client()
		if err != nil {
			return nil, err
		}
		if known, err = schemas.FromCluster(cmd.Context(), client, authoring.Kinds(documents)); err != nil {
			return nil, err
		}
	}
	bundle := authoring.Lint(documents, known)
	if client != nil {
		breaking, err := impact.Breaking(cmd.Context(), client, bundle)
		if err != nil {
			return nil, err
		}
		bundle.Problems = append(bundle.Problems, breaking...)
	}
	bundle.Problems = append(unreadable, bundle.Problems...)
	if bundle.Workflows == 0 && bundle.Problems == nil {
		return nil, errNoWorkflow(paths)
	}
	return bundle, nil
}

func errNoWorkflow(paths []string) error {
	return failed(errors.New("no Workflow of reckon.dev/v1alpha1 is in " + strings.Join(paths, ", ")))
}

func printProblems(w io.Writer, problems document.Problems) {
	palette := output.PaletteFor(w)
	for _, problem := range problems {
		style := output.Plain
		if problem.Warning {
			style = output.Pending
		}
		fmt.Fprintln(w, palette.Paint(style, problem.Error()))
	}
}

func countOf(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func completeManifests(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return []string{"yaml", "yml", "json"}, cobra.ShellCompDirectiveFilterFileExt
}

// compileBundle takes a fault in the files for a usage error, since exit code 1 means a difference.
func compileBundle(cmd *cobra.Command, paths []string, cluster *kubeFlags) (*authoring.Bundle, error) {
	bundle, err := lintFiles(cmd, paths, cluster)
	if err != nil {
		return nil, errors.New(err.Error())
	}
	if problems := bundle.Problems.Errors(); len(problems) > 0 {
		printProblems(cmd.ErrOrStderr(), problems)
		return nil, fmt.Errorf("%s in %s", countOf(len(problems), "error"), strings.Join(paths, ", "))
	}
	return bundle, nil
}
