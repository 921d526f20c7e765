package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/internal/output"
)

func newInitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init [KIND] [FOLDER]",
		Short: "Write a starter workflow",
		Long: `Write a workflow that defines KIND (App by default), an instance of it, scenarios
for reckon test, and a JSON Schema for editors. FOLDER is by default the kind in
lower case. No file is replaced.`,
		Example: "  reckon init Website --group web.example.com",
		Args:    arguments("[KIND]", "[FOLDER]"),
	}
	group := cmd.Flags().String("group", "example.com", "API `group` of the kind")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kind := "App"
		if len(args) > 0 {
			kind = args[0]
		}
		folder := strings.ToLower(kind)
		if len(args) > 1 {
			folder = args[1]
		}
		paths, err := authoring.WriteStarter(folder, kind, *group)
		if err != nil {
			return err
		}
		for _, path := range paths {
			fmt.Fprintln(cmd.OutOrStdout(), output.Line(path))
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Next: reckon render %s, reckon test %[1]s, or reckon dev %[1]s\n", output.Line(folder))
		return nil
	}
	return cmd
}
