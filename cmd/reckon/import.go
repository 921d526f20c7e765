package main

import (
	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/kro"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
)

func newImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Convert kro definitions into workflows",
		Long: `Write a Workflow to standard output for each kro ResourceGraphDefinition in the files,
with the same group, kind and schema, so that existing instances stay valid.
A FILE may be a folder, or - for standard input.

What cannot be converted is refused by name, and then nothing is written.`,
		Example: `  reckon import rgd.yaml > workflow.yaml
  kubectl get resourcegraphdefinitions -o yaml | reckon import --adopt - > workflows.yaml`,
		Args:              arguments("FILE..."),
		ValidArgsFunction: completeManifests,
	}
	adopt := cmd.Flags().Bool("adopt", false, "let the workflows take over the CRDs and the objects that kro made")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		files, err := authoring.ReadFiles(paths, cmd.InOrStdin())
		if err != nil {
			return err
		}
		workflows, problems := kro.Import(files, kro.Options{Adopt: *adopt, Schemas: schemas.Builtin()})
		printProblems(cmd.ErrOrStderr(), problems)
		if problems.Errors() != nil {
			return errFailed
		}
		_, err = cmd.OutOrStdout().Write(workflows)
		return err
	}
	return cmd
}
