package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/output"
)

func newRenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render FILE...",
		Short: "Show the plan and the manifests that an instance would get",
		Long: `Show the plan and the manifests for each instance in the files, without a cluster.
A FILE may be a folder, or - for standard input.

Other objects in the files stand for what the workflow uses. A value that only a
cluster could give is shown as (at run time: EXPRESSION). Charts are fetched and
rendered, with stand-ins for their random values.`,
		Example: `  reckon render workflow.yaml instance.yaml
  reckon render postgres/ --plan restore --arg file=monday.sql
  git show HEAD:./instance.yaml | reckon render . --previous -
  reckon render --graph workflow.yaml`,
		Args:              arguments("FILE..."),
		ValidArgsFunction: completeManifests,
	}
	var options authoring.RenderOptions
	cmd.Flags().StringVar(&options.Plan, "plan", "deploy", "`name` of the plan to show")
	cmd.Flags().StringVarP(&options.Namespace, "namespace", "n", "default", "`name` of the namespace of an instance that gives none")
	planArgs := cmd.Flags().StringArray("arg", nil, "an argument of the plan, as `NAME=VALUE`")
	previous := cmd.Flags().String("previous", "", "`FILE` with the instances as they were; without --plan, shows the plans that the change would run")
	graph := cmd.Flags().Bool("graph", false, "draw the resources and plans as a Mermaid flowchart; needs no instance")
	format := addOutputFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("graph", "output")
	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		if options.Args, err = parseArguments(*planArgs); err != nil {
			return err
		}
		if cmd.Flags().Changed("previous") {
			if options.Previous, err = readPrevious(cmd, *previous); err != nil {
				return err
			}
			if !cmd.Flags().Changed("plan") {
				options.Plan = ""
			}
		}
		bundle, err := lintFiles(cmd, paths, nil)
		if err != nil {
			return err
		}
		printProblems(cmd.ErrOrStderr(), bundle.Problems)
		if bundle.Problems.Errors() != nil {
			return errFailed
		}
		if *graph {
			_, err := io.WriteString(cmd.OutOrStdout(), authoring.Graph(bundle.Revisions))
			return err
		}
		renderings, err := bundle.Render(options)
		if err == nil {
			client := helm.NewRepeatable(cmd.Context())
			defer client.Close()
			err = authoring.Charts{Bundle: bundle, Helm: client}.AddObjects(cmd.Context(), renderings)
		}
		switch {
		case err != nil:
			return failed(err)
		case len(renderings) == 0:
			first := slices.IndexFunc(bundle.Revisions, func(revision *workflow.Revision) bool {
				return options.Plan == "" || revision.Plan(options.Plan) != nil
			})
			return fmt.Errorf("the files hold no instance of %s that the workflow selects; add one, or use --graph", bundle.Revisions[first].Kind)
		case *format != output.Human:
			return output.EncodeList(cmd.OutOrStdout(), *format, renderings)
		}
		return printManifests(cmd.OutOrStdout(), renderings)
	}
	return cmd
}

func readPrevious(cmd *cobra.Command, path string) ([]document.Document, error) {
	if path == "" {
		return nil, emptyFlag("previous")
	}
	files, err := authoring.ReadFiles([]string{path}, cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	documents, problems := authoring.Parse(files)
	switch {
	case problems != nil:
		return nil, failed(problems)
	case documents == nil:
		return nil, fmt.Errorf("--previous %s holds no instance", path)
	}
	return documents, nil
}

func printManifests(w io.Writer, renderings []authoring.Rendering) error {
	streams := make([]string, len(renderings))
	for i, rendering := range renderings {
		var err error
		if streams[i], err = rendering.Manifests(); err != nil {
			return err
		}
	}
	_, err := io.WriteString(w, strings.Join(streams, "---\n"))
	return err
}
