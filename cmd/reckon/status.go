package main

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status KIND/NAME",
		Short: "Show an instance's steps, resources and targets, or a Workflow's rollout",
		Long: `Show how an instance stands: its runs as trees of steps, with the objects that
each has in hand, and the result in each remote target.

With workflow/NAME, show the waves of its rollout and the instances in each.

Without NATS it shows the summary that the object's status holds.`,
		Example: `  reckon status webapp/shop
  reckon status database/shop -w
  reckon status workflow/database -w
  reckon status database/shop --uid 3f2a -o yaml`,
		Args: arguments("KIND/NAME"),
	}
	f, format := addInstanceFlags(cmd), addOutputFlag(cmd)
	watch := cmd.Flags().BoolP("watch", "w", false, "keep it up to date, until the instance or Workflow is gone")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		view := &statusView{w: cmd.OutOrStdout(), redraw: *watch && *format == output.Human && output.IsTerminal(cmd.OutOrStdout())}
		if *format != output.Human {
			view.encoder = output.NewEncoder(view.w, *format)
		}
		if view.redraw {
			defer inBackground(ctx, view.keepTime)()
		}
		return f.withFound(ctx, args[0],
			func(in *inspect.Installation, found inspect.Found) error {
				return view.showInstance(ctx, f, in, found, *watch)
			},
			func(in *inspect.Installation, found inspect.FoundWorkflow) error {
				return view.showWorkflow(ctx, f, in, found, *watch)
			})
	}
	return cmd
}

func (v *statusView) showInstance(ctx context.Context, f *instanceFlags, in *inspect.Installation, found inspect.Found, watch bool) error {
	if err := in.Readable(found); err != nil {
		return err
	}
	if in.Store == nil && v.encoder == nil {
		defer fmt.Fprintf(f.cmd.ErrOrStderr(), "\n%s\n", output.Line(in.NeedStore("Showing each step and object").Error()))
	}
	report := in.Report(ctx, found)
	f.warnIfNoWorker(ctx, in, report.State)
	if !watch {
		return v.show(in.WithPlace(ctx, found, report))
	}
	return in.Follow(ctx, found, func(found inspect.Found) (bool, error) {
		report := in.WithPlace(ctx, found, in.Report(ctx, found))
		return report.State == projections.Ended, v.show(report)
	})
}

// warnIfNoWorker explains something that should be moving and cannot.
func (f *instanceFlags) warnIfNoWorker(ctx context.Context, in *inspect.Installation, state projections.State) {
	isUnderWay := state == projections.Reconciling || state == projections.Degraded || state == projections.Deleting
	if isUnderWay && in.HasNoWorker(ctx) {
		f.warn("%v", inspect.ErrNoWorker)
	}
}

// A statusReport is about an instance or a Workflow.
type statusReport interface {
	Tree(palette output.Palette, now time.Time) string
}

// statusView writes each report that differs from the last: over it on a terminal, and otherwise below it.
type statusView struct {
	w       io.Writer
	encoder *output.Encoder
	redraw  bool

	mu     sync.Mutex
	report statusReport
	digest string
}

func (v *statusView) show(report statusReport) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	digest, first := events.Digest(report), v.digest == ""
	if v.encoder == nil {
		digest = report.Tree(output.Palette{}, time.Time{})
	}
	if digest == v.digest {
		return nil
	}
	v.report, v.digest = report, digest
	if v.encoder != nil {
		return v.encoder.Encode(report)
	}
	if !first && !v.redraw {
		fmt.Fprint(v.w, "\n---\n")
	}
	return v.draw()
}

func (v *statusView) draw() error {
	const homeAndClear = "\x1b[H\x1b[J"
	text := v.report.Tree(output.PaletteFor(v.w), time.Now())
	if v.redraw {
		text = homeAndClear + text
	}
	_, err := io.WriteString(v.w, text)
	return err
}

// keepTime redraws each second, so that durations run on.
func (v *statusView) keepTime(ctx context.Context) {
	wait.Until(func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if v.digest != "" {
			_ = v.draw() // the next change reports a terminal that has gone
		}
	}, time.Second, ctx.Done())
}
