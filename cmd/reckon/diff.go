package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/workers/impact"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff FILE...",
		Short: "Show what a changed workflow would do to live instances",
		Long: `Show which plans each live instance would run if the Workflows in the files were
applied, in which wave, and which objects would be created, changed and deleted.
It reads the cluster and the histories, and writes nothing. A Workflow governs
every namespace, so all are shown unless -n is given.

The exit code is 0 for no differences, 1 for some that destroy nothing, 4 if an
object would be deleted or data given up, and 2 for an error, such as a breaking
change that the cluster would refuse.`,
		Example: `  reckon diff database.yaml
  reckon diff workflows/ --summary`,
		Args:              arguments("FILE..."),
		ValidArgsFunction: completeManifests,
	}
	f, format := addInstallationFlags(cmd), addOutputFlag(cmd)
	selector := cmd.Flags().StringP("selector", "l", "", "only the instances whose labels match this `selector`")
	summary := cmd.Flags().Bool("summary", false, "list the objects without their manifests' differences")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if _, err := labels.Parse(*selector); err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		impacts, err := assess(f, paths, impact.Scope{Namespace: f.kube.namespace, Selector: *selector})
		if err != nil {
			return err
		}
		if *format == output.Human {
			for _, workflow := range impacts {
				printImpact(cmd.OutOrStdout(), workflow, *summary)
			}
		} else if err := output.EncodeList(cmd.OutOrStdout(), *format, impacts); err != nil {
			return err
		}
		if slices.ContainsFunc(impacts, func(workflow impact.Workflow) bool { return workflow.Destructive }) {
			return verdict{errors.New("the change would delete objects or give up data"), exitDestructive}
		}
		if slices.ContainsFunc(impacts, func(workflow impact.Workflow) bool { return workflow.Action != impact.None }) {
			return errFailed
		}
		return nil
	}
	return cmd
}

func assess(f *instanceFlags, paths []string, scope impact.Scope) ([]impact.Workflow, error) {
	ctx := f.cmd.Context()
	bundle, err := compileBundle(f.cmd, paths, f.kube)
	if err != nil {
		return nil, err
	}
	f.needCluster = true
	in, disconnect, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	defer disconnect()
	if err := in.NeedStore("knowing what each instance has made"); err != nil {
		return nil, err
	}
	renderer := helm.New()
	defer renderer.Close()
	return impact.Assess(ctx, in.Cluster, renderer, in.Reader(), bundle, scope)
}

var actionStyles = map[impact.Action]output.Style{
	impact.Create: output.Good, impact.Change: output.Pending, impact.Recreate: output.Bad, impact.Delete: output.Bad,
}

func printImpact(w io.Writer, workflow impact.Workflow, summary bool) {
	palette := output.PaletteFor(w)
	would := func(format string, args ...any) {
		fmt.Fprintln(w, palette.Paint(output.Strong, "Workflow/"+workflow.Name+" would "+fmt.Sprintf(format, args...)))
	}
	if workflow.Formerly != "" {
		would("take over the instances of Workflow/%s", workflow.Formerly)
	}
	switch {
	case workflow.Action == impact.Create:
		would("be created")
	case workflow.Current != workflow.Revision:
		would("change from revision %s to %s", workflow.Current, workflow.Revision)
	case workflow.PolicyChanged:
		would("keep revision %s, and change only how it is rolled out", workflow.Revision)
	case workflow.Action == impact.Change && workflow.Formerly == "":
		would("go back to revision %s, which is still in force", workflow.Revision)
	}
	if workflow.Current == workflow.Revision {
		return
	}
	counts := map[impact.Action]int{}
	for _, instance := range workflow.Instances {
		heading := placed(instance.Instance.Ref)
		if len(instance.Plans) > 0 {
			heading += fmt.Sprintf(" would run %s: %s", strings.Join(instance.Plans, ", then "), instance.Cause)
		} else if instance.Cause != "" {
			heading += " would run nothing: " + instance.Cause
		}
		fmt.Fprintln(w, "\n"+palette.Paint(output.Strong, heading))
		if turn := turnOf(instance); turn != "" {
			fmt.Fprintln(w, "  "+output.Line(turn))
		}
		for _, note := range instance.Notes {
			fmt.Fprintln(w, "  "+palette.Paint(output.Pending, "note: "+note))
		}
		for _, object := range instance.Objects {
			counts[object.Action]++
			line := fmt.Sprintf("%s %s", object.Action, object.Object)
			if object.Object.Namespace != instance.Instance.Namespace {
				line = fmt.Sprintf("%s %s", object.Action, placed(object.Object))
			}
			if object.Note != "" {
				line += " (" + object.Note + ")"
			}
			fmt.Fprintln(w, "  "+palette.Paint(actionStyles[object.Action], line))
			if !summary {
				printHunks(w, "    ", object.Diff())
			}
		}
	}
	if workflow.Current != "" && len(workflow.Instances) > 0 {
		printWaves(w, workflow)
	}
	fmt.Fprintf(w, "\n%s: %d to create, %d to change, %d to delete\n", countOf(len(workflow.Instances), "instance"),
		counts[impact.Create]+counts[impact.Recreate], counts[impact.Change], counts[impact.Delete]+counts[impact.Recreate])
}
