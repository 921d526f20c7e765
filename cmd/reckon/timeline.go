package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/bridge/recorder"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/story/timeline"
)

// maxFieldsShown keeps a version to a few lines. --diff shows all of it.
const maxFieldsShown = 6

func newTimelineCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "timeline [KIND[/NAME]...]",
		Short: "Merge the recorded versions of objects into one account",
		Long: `Show each recorded version of the chosen objects, in the order in which the bridge
saw them, with the fields that changed and who wrote them. It marks a name that
gets another UID, and a gap in which versions may have been missed.

It reads what reckon bridge recorded or, if there is no such stream, the last
few versions that an installation keeps. --prefix chooses outright.`,
		Example: `  reckon timeline deployment/web replicasets pods
  reckon timeline certificates -A --since 1h --diff`,
	}
	cluster, server, format := addKubeFlags(cmd).withAllNamespaces(cmd), addNATSFlags(cmd), addOutputFlag(cmd)
	server.bus.Login = cluster.login(bus.Reader, "")
	flags := cmd.Flags()
	server.store.Prefix, flags.Lookup("prefix").DefValue = "", ""
	watch := flags.BoolP("watch", "w", false, "go on as changes are recorded; --follow is the same")
	since := flags.Duration("since", 0, "leave out what is older than this, such as 1h")
	diff := flags.Bool("diff", false, "show each change in full")
	target := flags.String("target", "", "only the cluster with this `name`")
	flags.SetNormalizeFunc(followIsWatch)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		namespace, err := cluster.chosenNamespace()
		if err != nil {
			return err
		}
		client, _ := cluster.client() // A recording can be read without a cluster.
		choices, err := inspect.ChooseObjects(ctx, client, args)
		if err != nil {
			return err
		}
		streams, disconnect, err := openRecording(cmd, server, client)
		if err != nil {
			return err
		}
		defer disconnect()
		var merged timeline.Timeline
		var entries []timeline.Entry
		var clock dayClock
		start, shown, encoder := time.Now().Add(-*since), 0, output.NewEncoder(out, *format)
		err = streams.Observations(ctx, store.Selection{Objects: choices.Kinds(), Follow: *watch}, func(o events.Observation) error {
			if !choices.Has(o.Ref()) || namespace != "" && o.Namespace != "" && o.Namespace != namespace || *target != "" && o.Target != *target {
				return nil
			}
			entry, news := merged.Add(o)
			if !news || *since > 0 && entry.Time.Before(start) {
				return nil
			}
			shown++
			switch {
			case *format == output.Human:
				return printVersion(out, clock.tell(out, entry.Time), entry, namespace == "", *diff)
			case *watch || *format == output.JSONLines:
				return encoder.Encode(entry)
			}
			entries = append(entries, entry)
			return nil
		})
		if err == nil && shown == 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Nothing that matches is recorded under the prefix %s. Check the namespace, and that a bridge watches the kind.\n", streams.Prefix())
		}
		if err == nil && (*format == output.JSON || *format == output.YAML) {
			return output.EncodeList(out, *format, entries)
		}
		return err
	}
	return cmd
}

func openRecording(cmd *cobra.Command, server *natsFlags, cluster *kubeclient.Client) (*store.Store, func(), error) {
	server.tellOutages(cmd.ErrOrStderr())
	if server.bus.URL == "" {
		return server.readInPod(cmd.Context(), cluster, (*natsFlags).readObservations)
	}
	return server.readObservations(cmd.Context())
}

func (f *natsFlags) readObservations(ctx context.Context) (*store.Store, func(), error) {
	f.store.ObservationsOnly = true
	if f.store.Prefix == "" {
		f.store.Prefix = recorder.DefaultPrefix
		if streams, disconnect, err := f.readStore(ctx); !errors.Is(err, store.ErrNoStreams) && !errors.Is(err, store.ErrNotPermitted) {
			return streams, disconnect, err
		}
		f.store.Prefix = cmp.Or(f.installed, store.DefaultPrefix)
	}
	return f.readStore(ctx)
}

func printVersion(w io.Writer, clock string, entry timeline.Entry, withNamespace, diff bool) error {
	palette, indent := output.PaletteFor(w), strings.Repeat(" ", len(clock)+4)
	name, style := entry.Object.String(), output.Plain
	if withNamespace {
		name = placed(entry.Object)
	}
	text := name + " " + strings.ToLower(string(entry.What))
	if entry.By != "" {
		text += " by " + entry.By
	}
	switch entry.What {
	case timeline.Seen, timeline.Created:
		text, style = fmt.Sprintf("%s (UID %s)", text, entry.UID), output.Good
	case timeline.Recreated:
		text, style = fmt.Sprintf("%s (UID %s, was %s)", text, entry.UID, entry.PreviousUID), output.Strong
	case timeline.Deleting, timeline.Deleted, timeline.Left:
		style = output.Bad
	case timeline.Changed:
	}
	_, err := fmt.Fprintln(w, palette.Paint(output.Faint, clock)+"  "+palette.Paint(style, text))
	switch {
	case entry.Rewound:
		fmt.Fprintln(w, indent+palette.Paint(output.Pending, "gap: its resource version went back, as after an etcd restore"))
	case entry.Gap:
		fmt.Fprintln(w, indent+palette.Paint(output.Pending, "gap: found by listing, so it happened earlier and versions may be missing"))
	}
	if diff && entry.Change != nil {
		printHunks(w, indent, entry.Change.Diff())
		return err
	}
	for _, field := range entry.Fields[:min(len(entry.Fields), maxFieldsShown)] {
		fmt.Fprintln(w, indent+output.Line(field))
	}
	if more := len(entry.Fields) - maxFieldsShown; more > 0 {
		fmt.Fprintf(w, "%sand %d more\n", indent, more)
	}
	return err
}
