package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/internal/helm"
	"github.com/reckon-dev/reckon/internal/output"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [KIND] [FOLDER]",
		Short: "Write a starter workflow",
		Long: `Write a workflow that defines KIND (App by default), an instance of it, scenarios
for reckon test, and a JSON Schema for editors. FOLDER is by default the kind in
lower case. No file is replaced.

With --chart the workflow wraps a Helm chart. The one argument is then the folder, and
the kind is by default named after the chart. REFERENCE is a folder, an archive,
oci://HOST/PATH/NAME or https://HOST/PATH/NAME. The last two may end in :VERSION, and
otherwise give the newest.`,
		Example: `  reckon init Website --group web.example.com
  reckon init cache --chart oci://registry.example.com/charts/redis:23.1.1 --kind Cache`,
		Args: arguments("[KIND]", "[FOLDER]"),
	}
	group := cmd.Flags().String("group", "example.com", "API `group` of the kind")
	kind := cmd.Flags().String("kind", "", "the `KIND`, in place of the first argument")
	reference := cmd.Flags().String("chart", "", "`REFERENCE` of a Helm chart to wrap")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 2 && *kind != "" {
			return errors.New("with --kind, give only the folder")
		}
		if len(args) == 2 || (len(args) == 1 && *kind == "" && *reference == "") {
			*kind, args = args[0], args[1:]
		}
		folder, paths, err := writeStarter(cmd, *reference, strings.Join(args, ""), *kind, *group)
		for _, path := range paths {
			fmt.Fprintln(cmd.OutOrStdout(), output.Line(path))
		}
		if errors.Is(err, authoring.ErrUnfinished) {
			return failed(err)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Next: reckon render %s, reckon test %[1]s, or reckon dev %[1]s\n", output.Line(folder))
		return nil
	}
	return cmd
}

// writeStarter chooses the kind and the folder if they are empty, and gives the folder.
func writeStarter(cmd *cobra.Command, reference, folder, kind, group string) (string, []string, error) {
	if !cmd.Flags().Changed("chart") {
		kind = cmp.Or(kind, "App")
		folder = cmp.Or(folder, strings.ToLower(kind))
		paths, err := authoring.WriteStarter(folder, kind, group)
		return folder, paths, err
	}
	client := helm.NewRepeatable(cmd.Context())
	defer client.Close()
	chart, err := findChart(cmd.Context(), client, reference)
	if err != nil {
		return "", nil, err
	}
	kind = cmp.Or(kind, authoring.KindFor(chart.Source.Name))
	folder = cmp.Or(folder, strings.ToLower(kind))
	paths, err := authoring.WriteChartStarter(cmd.Context(), client, folder, kind, group, chart)
	return folder, paths, err
}
