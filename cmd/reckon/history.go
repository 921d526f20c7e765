package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/story"
)

var toneStyles = map[story.Tone]output.Style{
	story.Heading: output.Strong, story.Good: output.Good, story.Pending: output.Pending, story.Bad: output.Bad,
}

func newHistoryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history KIND/NAME",
		Short: "Tell what happened to an instance, or in a Workflow's rollouts",
		Long: `Tell what an instance's history records: what changed, who asked for what, and
each run and step. The number on each line is the record's, as replay --until
takes it. A deleted instance keeps its history.

With workflow/NAME, tell its rollouts. --run then picks a rollout, and --step a wave.

With -o, every event is written, with its fields.`,
		Example: `  reckon history database/shop -w
  reckon history database/shop --run 3 --diff
  reckon history database/shop --all
  reckon history workflow/database`,
		Args: arguments("[KIND/NAME]"),
	}
	f := addExportFlag(addInstanceFlags(cmd))
	p := &historyPrinter{format: addOutputFlag(cmd), narrators: map[string]*story.Narrator{}}
	flags := cmd.Flags()
	all := flags.Bool("all", false, "include earlier incarnations of the name")
	watch := flags.BoolP("watch", "w", false, "go on as records are added; --follow is the same")
	flags.IntVar(&p.run, "run", 0, "only the run with this `number`")
	flags.StringVar(&p.step, "step", "", "only the steps with this `name`")
	flags.BoolVar(&p.diff, "diff", false, "show what each apply changed in its manifest")
	flags.BoolVarP(&p.verbose, "verbose", "v", false, "show every fact and decision")
	flags.SetNormalizeFunc(followIsWatch)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p.out, p.streaming = cmd.OutOrStdout(), *watch
		p.encoder = output.NewEncoder(p.out, *p.format)
		var err error
		switch {
		case p.run < 0:
			return errors.New("--run cannot be negative")
		case f.path != "" && *watch:
			return errors.New("a file cannot be watched; leave out --watch or --file")
		case f.path != "":
			err = p.fromFile(cmd.Context(), f, args, *all)
		case len(args) == 0:
			return errNoInstance
		default:
			err = f.withQuery(cmd.Context(), args[0], func(in *inspect.Installation, query inspect.Query) error {
				options := inspect.RecordOptions{All: *all, Follow: *watch, LeftOut: func(count int) { noteOthers(f, count) }}
				return in.Records(cmd.Context(), query, options, p.add)
			}, func(in *inspect.Installation, query inspect.Query) error {
				return p.ofLiveWorkflow(cmd.Context(), f, in, query, *all)
			})
		}
		if err != nil {
			return err
		}
		return p.finish(f)
	}
	return cmd
}

type historyPrinter struct {
	run                      int
	step                     string
	diff, verbose, streaming bool
	format                   *output.Format

	out       io.Writer
	encoder   *output.Encoder
	narrators map[string]*story.Narrator
	clock     dayClock
	// last is the incarnation of the last line that was shown.
	last    string
	entries []historyEntry
}

// historyEntry is a line as -o writes it.
type historyEntry struct {
	UID      string `json:"uid"`
	Workflow string `json:"workflow"`
	story.Line
	Event events.Event `json:"event,omitempty"`
}

func (p *historyPrinter) fromFile(ctx context.Context, f *exportFlag, args []string, all bool) error {
	_, histories, workflows, err := f.readOne(args)
	if err != nil {
		return err
	}
	if len(workflows) > 0 {
		return p.ofWorkflows(ctx, f, workflows, all, nil)
	}
	if !all {
		noteOthers(f, len(histories)-1)
		histories = histories[len(histories)-1:]
	}
	for _, history := range histories {
		for _, record := range history.Records {
			if err := p.add(history.ID, record); err != nil {
				return err
			}
		}
	}
	return nil
}

func noteOthers(f *exportFlag, count int) {
	if count > 0 {
		fmt.Fprintf(f.cmd.ErrOrStderr(), "The name has had %s; --all shows every one.\n", countOf(count, "other incarnation"))
	}
}

func (p *historyPrinter) add(id events.HistoryID, record events.Record) error {
	incarnation := id.Incarnation
	if p.narrators[incarnation] == nil {
		p.narrators[incarnation] = &story.Narrator{}
	}
	lines, err := p.narrators[incarnation].Next(record)
	if err != nil {
		return err
	}
	return p.addLines(p.narrators[incarnation].State().Instance, lines)
}

// isOfStep also takes a group, or GROUP/ITEM, for all the steps in it.
func isOfStep(line story.Line, step string) bool {
	return engine.StepIsMeant(line.Step, engine.StepName(step)) || strings.HasPrefix(line.Step, step+"/")
}

func (p *historyPrinter) addLines(instance events.Instance, lines []story.Line) (err error) {
	for _, line := range lines {
		entry := historyEntry{instance.UID, instance.Workflow, line, line.Event}
		switch {
		case p.run != 0 && line.Run != p.run, p.step != "" && !isOfStep(line, p.step):
			continue
		case *p.format == output.JSONLines || *p.format != output.Human && p.streaming:
			err = p.encoder.Encode(entry)
		case *p.format != output.Human:
			p.entries = append(p.entries, entry)
		case line.Detail && !p.verbose && (!p.diff || line.Change == nil):
			continue
		default:
			err = p.print(instance, line)
		}
		p.last = instance.Incarnation()
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *historyPrinter) print(instance events.Instance, line story.Line) error {
	palette := output.PaletteFor(p.out)
	if p.last != "" && p.last != instance.Incarnation() {
		fmt.Fprintln(p.out)
		if line.Position != 1 || line.Tone != story.Heading {
			fmt.Fprintln(p.out, palette.Paint(output.Strong, fmt.Sprintf("UID %s, workflow %s", instance.UID, instance.Workflow)))
		}
	}
	text, style := line.Text, toneStyles[line.Tone]
	if line.Run != 0 && !strings.HasPrefix(line.Type, "Run") && !strings.HasPrefix(line.Type, "Request") && line.Tone != story.Heading {
		text = "  " + text
	}
	if p.verbose {
		text = fmt.Sprintf("%-16s  %s", line.Type, text)
		if line.Detail {
			style = output.Faint
		}
	}
	margin := fmt.Sprintf("%s %4d  ", p.clock.tell(p.out, line.Time), line.Position)
	_, err := fmt.Fprintln(p.out, palette.Paint(output.Faint, margin)+palette.Paint(style, text))
	if p.diff && line.Change != nil {
		hunks := line.Change.Diff()
		if !p.verbose {
			hunks = shortenHunks(hunks)
		}
		printHunks(p.out, strings.Repeat(" ", len(margin)+4), hunks)
	}
	return err
}

func (p *historyPrinter) finish(f *exportFlag) error {
	if p.last == "" && (p.run != 0 || p.step != "") {
		f.warn("the kept history has nothing of that run or step")
	}
	if *p.format == output.JSON || *p.format == output.YAML {
		return output.EncodeList(p.out, *p.format, p.entries)
	}
	return nil
}
