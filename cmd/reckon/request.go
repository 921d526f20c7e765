package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// answerPatience is how long a worker may take to answer, unless --timeout says otherwise.
const answerPatience = 30 * time.Second

const aboutMany = `In place of names, give a KIND with -l, --state, --reason or --all. Each instance
then gets a line, and the exit code is 0 only if all went well.`

// A requestKind is what sets one request command apart.
type requestKind struct {
	action events.Action
	// operand is the argument after KIND/NAME, if there is one.
	operand              string
	short, long, example string
	// ofWorkflow says what it does with workflow/NAME, if it takes that.
	ofWorkflow string
	// aboutRun adds --run, and movesRun adds --wait.
	aboutRun, movesRun bool
}

var requestKinds = []requestKind{
	{
		action: events.ActionRun, operand: "PLAN", movesRun: true, short: "Run one of an instance's plans",
		long:    "Run a plan, with the inputs of the last successful change. It queues behind a run that is active.",
		example: "  reckon run database/shop backup --wait\n  reckon run database/shop restore --arg file=monday.sql",
	},
	{
		action: events.ActionApprove, operand: "[STEP]", aboutRun: true, movesRun: true, short: "Approve a step that waits for it",
		long:       "Approve a step of the run that --run names, or else of the one that waits now. If a newer change has taken its place, it is refused.",
		example:    "  reckon approve database/shop --run 7 --note 'change 4711' --wait",
		ofWorkflow: "approve the wave that waits. STEP is its number, and --run that of the rollout.",
	},
	{
		action: events.ActionReject, operand: "[STEP]", aboutRun: true, short: "Reject a step that waits for approval",
		long:       "Reject a step. Its run fails, and no onFailure plan follows.",
		ofWorkflow: "reject the wave that waits, which halts the rollout. STEP is its number.",
	},
	{
		action: events.ActionRetry, aboutRun: true, movesRun: true, short: "Take up a failed run again",
		long:       "Take up a failed run at the step that failed, or from its start if onFailure plans have run.",
		example:    "  reckon retry database/shop database/blog\n  reckon retry databases -A --reason JobFailed --dry-run",
		ofWorkflow: "have the instances that halted the rollout retry their runs, and go on if they become Ready.",
	},
	{
		action: events.ActionSkip, operand: "[STEP]", aboutRun: true, movesRun: true, short: "Pass over a step that has failed or is waiting",
		long:       "Pass over a step, and go on with its run. An approval cannot be skipped.\nWith the step \"window\", a run goes on although its plan's window is closed.",
		ofWorkflow: "pass what the rollout waits for: failures, instances that are not done, a pause or the window.",
	},
	{
		action: events.ActionCancel, aboutRun: true, short: "Stop the active run",
		long: "Stop the active run. It counts as failed, and what it has done is not undone. A deletion cannot be cancelled.",
	},
	{
		action: events.ActionSuspend, short: "Stop changing an instance's objects",
		long:       "Stop changing an instance's objects until it is resumed. A deletion still goes ahead.",
		ofWorkflow: "give no more instances a new revision.",
	},
	{action: events.ActionResume, short: "Go on with a suspended instance", ofWorkflow: "go on with a suspended rollout."},
	{
		action: events.ActionAdopt, aboutRun: true, movesRun: true, short: "Take over objects that are in an instance's way",
		long: "Take over the existing objects that stall an instance with OwnedByOther. One with a live owner is never taken.",
	},
	{
		action: events.ActionAbandon, aboutRun: true, short: "Give up on a teardown, or on a target",
		long: `Give up on a teardown that cannot finish: each remaining object is asked once to
go, and is not waited for. With --target, give up on what is in one remote cluster.`,
		example: "  reckon abandon database/shop\n  reckon abandon app/shop --target edge-7",
	},
}

func newRequestCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, kind := range requestKinds {
		commands = append(commands, kind.command())
	}
	return commands
}

// requester makes one request, of one instance or of many.
type requester struct {
	*instanceFlags
	format            *output.Format
	timeout           *timeoutFlag
	selectors         *selectorFlags
	all, wait, dryRun bool
	request           events.Request
	// quiet is set while a run is followed.
	quiet *silence
}

func (k requestKind) command() *cobra.Command {
	usage := strings.TrimSpace(string(k.action) + " KIND/NAME... " + k.operand)
	cmd := &cobra.Command{Use: usage, Short: k.short, Long: cmp.Or(k.long, k.short+".") + "\n\n" + aboutMany, Example: k.example}
	if k.ofWorkflow != "" {
		cmd.Long += "\n\nWith workflow/NAME, " + k.ofWorkflow
	}
	r := &requester{instanceFlags: addInstanceFlags(cmd), format: addOutputFlag(cmd), timeout: addTimeoutFlag(cmd, answerPatience)}
	r.needCluster, r.request.Action = true, k.action
	flags := cmd.Flags()
	r.selectors = addSelectorFlags(cmd)
	flags.BoolVar(&r.all, "all", false, "every instance of the kind, in the namespace or with -A in all")
	flags.BoolVar(&r.dryRun, "dry-run", false, "show what would be asked of whom, check your rights, and ask nothing")
	flags.StringVar(&r.request.Note, "note", "", "`text` to keep with the request in the history")
	flags.Lookup("timeout").Usage = "how long to wait for the answer; 0 is for ever"
	if k.aboutRun {
		flags.IntVar(&r.request.Run, "run", 0, "`number` of the run that is meant")
	}
	if k.movesRun {
		flags.BoolVar(&r.wait, "wait", false, "follow the run to its end, within --timeout if that is given")
	}
	var planArguments []string
	if k.action == events.ActionRun {
		flags.StringArrayVar(&planArguments, "arg", nil, "argument of the plan, as `NAME=VALUE`; may be repeated")
	}
	if k.action == events.ActionAbandon {
		flags.StringVar(&r.request.Target, "target", "", "`name` of the remote cluster to give up on")
	}
	var chosen choice
	cmd.Args = func(_ *cobra.Command, args []string) (err error) {
		chosen, err = r.parseChoice(args, k.operand)
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case flags.Changed("target") && r.request.Target == "":
			return errors.New("--target is empty; name a target, or leave the flag out to abandon the whole teardown")
		case flags.Changed("run") && r.request.Run < 1:
			return errors.New("--run must be 1 or more")
		case r.timeout.limit < 0:
			return fmt.Errorf("--timeout is %s; it cannot be negative", r.timeout.limit)
		}
		if r.request.Args, err = parseArguments(planArguments); err != nil {
			return err
		}
		return r.send(cmd.Context(), chosen, k.operand == "[STEP]")
	}
	return cmd
}

func (r *requester) send(ctx context.Context, chosen choice, takesStep bool) error {
	err := r.selectors.parse()
	if err == nil && !chosen.isOne() {
		err = r.selectors.refuseEmpty()
	}
	if err != nil {
		return err
	}
	in, disconnect, err := r.open(ctx)
	if err != nil {
		return err
	}
	defer disconnect()
	if takesStep {
		chosen = chosen.takeStep(ctx, in)
		r.request.Step = chosen.operand
	} else {
		r.request.Plan = chosen.operand
	}
	switch {
	case !chosen.isOne() && (r.request.Run != 0 || r.uid != ""):
		return errors.New("--run and --uid are for one instance, since each has its own")
	case !chosen.isOne() || r.dryRun:
		return r.askMany(ctx, in, chosen)
	}
	query, err := r.query(chosen.names[0])
	if err != nil {
		return err
	}
	return judged(onFound(ctx, in, query,
		func(in *inspect.Installation, found inspect.Found) error { return r.ask(ctx, in, found) },
		func(in *inspect.Installation, found inspect.FoundWorkflow) error {
			return r.askWorkflow(ctx, in, found)
		}))
}

func parseArguments(pairs []string) (map[string]string, error) {
	values := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, fmt.Errorf("--arg is %q; write NAME=VALUE", pair)
		}
		if _, repeated := values[name]; repeated {
			return nil, fmt.Errorf("--arg %s is given twice", name)
		}
		values[name] = value
	}
	return values, nil
}

func (r *requester) ask(ctx context.Context, in *inspect.Installation, found inspect.Found) error {
	asked, err := in.Ask(ctx, found, r.request)
	if err != nil {
		return err
	}
	return r.conclude(ctx, in, found.Instance, asked, func(ctx context.Context) (string, error) {
		err := r.awaitRun(ctx, asked)
		return ended(asked.Answer), err
	})
}

// conclude prints the answer to a request or, with --wait, what follow makes of it.
func (r *requester) conclude(ctx context.Context, in *inspect.Installation, of events.Instance, asked *inspect.Asked, follow func(context.Context) (string, error)) error {
	answered := r.warnUnlessAnswered(ctx, in)
	err := r.awaitAnswer(ctx, of, asked)
	answered()
	if err != nil {
		return err
	}
	name, result := of.String(), r.accepted(asked.Answer)
	switch {
	case !asked.Answer.Accepted:
		err = failed(fmt.Errorf("%s refused: %s", name, asked.Answer.Message))
	case r.wait:
		fmt.Fprintln(r.cmd.ErrOrStderr(), output.Line(name+": "+asked.Answer.Message))
		var stop func()
		r.quiet, stop = r.watchSilence(ctx, in.Sources)
		result, err = follow(ctx)
		stop()
	}
	if *r.format != output.Human {
		return errors.Join(err, output.NewEncoder(r.cmd.OutOrStdout(), *r.format).Encode(asked.Answer))
	}
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(r.cmd.OutOrStdout(), output.Line(name+": "+result))
	return err
}

// accepted words an answer whose run is not followed.
func (r *requester) accepted(answer engine.Answer) string {
	if r.request.Action == events.ActionRun && answer.Run != 0 {
		// What follows may say that it waits for its window.
		rest := strings.TrimPrefix(answer.Message, "plan "+r.request.Plan+" is queued")
		if !strings.HasPrefix(rest, ";") {
			rest = ""
		}
		return fmt.Sprintf("plan %s has started, as run %d%s", r.request.Plan, answer.Run, rest)
	}
	return answer.Message
}

// warnUnlessAnswered looks for a reason if the answer is late.
func (r *requester) warnUnlessAnswered(ctx context.Context, in *inspect.Installation) (answered func()) {
	const usualAnswer = 2 * time.Second
	sources := in.Sources
	ctx, cancel := context.WithCancel(ctx)
	late := time.AfterFunc(usualAnswer, func() {
		trouble := sources.Trouble(ctx)
		if trouble != nil && ctx.Err() == nil {
			r.warn("%v", trouble)
		}
	})
	return func() {
		late.Stop()
		cancel()
	}
}

func (r *requester) awaitAnswer(ctx context.Context, instance events.Instance, asked *inspect.Asked) error {
	err := r.timeout.wait(ctx, "a worker to answer", asked.Await)
	switch {
	case exitCode(err) != exitExpired:
		return err
	case asked.Answer.ID != "":
		return nil // only its removal from the instance is late
	}
	withdraw := typedName(instance.Ref)
	if instance.Namespace != "" {
		withdraw += " -n " + instance.Namespace
	}
	return fmt.Errorf("%w; is `reckon serve` running?\nThe request stays on %s and takes effect when a worker sees it. To withdraw it:\n  kubectl annotate %s %s-",
		err, instance.Ref, withdraw, asked.Annotation())
}

// waitLimit is none, unless --timeout is given.
func (r *requester) waitLimit() *timeoutFlag {
	if r.cmd.Flags().Changed("timeout") {
		return r.timeout
	}
	return &timeoutFlag{}
}

func (r *requester) awaitRun(ctx context.Context, asked *inspect.Asked) error {
	progress := inspect.Progress{Palette: output.PaletteFor(r.cmd.ErrOrStderr())}
	return r.waitLimit().wait(ctx, "the run to end; it goes on", func(ctx context.Context) error {
		return asked.AwaitRun(ctx, func(report inspect.Report) {
			lines := progress.Lines(report, asked.Answer.Run)
			for _, line := range lines {
				fmt.Fprintln(r.cmd.ErrOrStderr(), line)
			}
			r.quiet.note(report.Activity(), len(lines) > 0)
		})
	})
}
