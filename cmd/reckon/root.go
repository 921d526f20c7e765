package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/internal/output"
)

// A commandGroup is the commands under one heading of the help.
type commandGroup struct {
	heading  string
	commands []*cobra.Command
}

// otherCommands is the heading that also has cobra's own help and completion.
const otherCommands = "Other commands"

// commandGroups is the list of all commands.
func commandGroups() []commandGroup {
	return []commandGroup{
		{"Run the engine", []*cobra.Command{newServeCommand(), newAgentCommand(), newBridgeCommand(), newDevCommand(), newDemoCommand()}},
		{"Write workflows", []*cobra.Command{
			newInitCommand(), newImportCommand(), newLintCommand(), newRenderCommand(), newTestCommand(), newDiffCommand(), newRBACCommand(),
		}},
		{"Look at instances", []*cobra.Command{newListCommand(), newStatusCommand(), newWhyCommand(), newHistoryCommand(), newWaitCommand(), newUICommand()}},
		{"Make requests", newRequestCommands()},
		{"Work with histories", []*cobra.Command{newExportCommand(), newReplayCommand(), newTimelineCommand()}},
		{otherCommands, []*cobra.Command{newVersionCommand()}},
	}
}

func newRootCommand(name string) *cobra.Command {
	root := &cobra.Command{
		Use:   "reckon",
		Short: "Run multi-step lifecycles for Kubernetes objects",
		Long: `Reckon runs multi-step lifecycles (deploy, upgrade, back up, tear down) for
Kubernetes objects, and keeps each object's history in NATS JetStream.

Exit codes: 0 done, 1 the run or check failed, 2 usage or connection,
3 a wait expired, 130 interrupted.`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: name},
		Version:       currentBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("reckon {{.Version}}\n")
	for _, group := range commandGroups() {
		root.AddGroup(&cobra.Group{ID: group.heading, Title: group.heading + ":"})
		for _, command := range group.commands {
			command.GroupID = group.heading
			root.AddCommand(command)
		}
	}
	root.SetHelpCommandGroupID(otherCommands)
	root.SetCompletionCommandGroupID(otherCommands)
	return root
}

// execute runs the command that args name, reports its error and returns the exit code.
func execute(ctx context.Context, root *cobra.Command, args []string) int {
	understood := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := readEnvironment(cmd.Flags()); err != nil {
			return err
		}
		understood = true
		return nil
	}
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitDone
	case ctx.Err() != nil:
		return exitInterrupted
	}
	if message := strings.TrimSpace(err.Error()); message != "" {
		fmt.Fprintf(root.ErrOrStderr(), "reckon: %s\n", output.Text(message))
	}
	if !understood {
		fmt.Fprintf(root.ErrOrStderr(), "See '%s --help'.\n", cmd.CommandPath())
	}
	return exitCode(err)
}

// arguments accepts the arguments named. One in [brackets] is optional, and the
// last may be repeated if it ends in "...". Unlike cobra's own checks it says
// which is missing.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
			return fmt.Errorf("missing %s", strings.TrimSuffix(names[len(args)], "..."))
		}
		repeats := len(names) > 0 && strings.Contains(names[len(names)-1], "...")
		if len(args) > len(names) && !repeats {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}

const (
	exitDone        = 0
	exitFailed      = 1
	exitUsage       = 2
	exitExpired     = 3
	exitDestructive = 4
	exitInterrupted = 130
)

// A verdict is the error of a command that did its job and has bad news. Any
// other error means that the job could not be done: usage or connection.
type verdict struct {
	error
	code int
}

func (v verdict) Unwrap() error { return v.error }

// errFailed is for a command that has already printed why its run or check failed.
var errFailed = failed(errors.New(""))

// failed marks err as a run or a check that failed.
func failed(err error) error { return verdict{err, exitFailed} }

// expired marks err as a wait that ran out of time.
func expired(err error) error { return verdict{err, exitExpired} }

func exitCode(err error) int {
	if v, ok := errors.AsType[verdict](err); ok {
		return v.code
	}
	return exitUsage
}
