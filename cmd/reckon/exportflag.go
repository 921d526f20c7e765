package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// exportFlag names an export to read in place of NATS.
type exportFlag struct {
	*instanceFlags
	path string
}

func addExportFlag(f *instanceFlags) *exportFlag {
	export := &exportFlag{instanceFlags: f}
	f.cmd.Flags().StringVarP(&export.path, "file", "f", "", "read an export `file`, or - for standard input, and contact nothing")
	cobra.CheckErr(f.cmd.MarkFlagFilename("file", "jsonl"))
	return export
}

func (f *exportFlag) name() string {
	if f.path == "-" {
		return "stdin"
	}
	return f.path
}

// read returns what precedes the fault, too, in a file that is damaged.
func (f *exportFlag) read() (*history.File, error) {
	input := f.cmd.InOrStdin()
	if f.path != "-" {
		opened, err := os.Open(f.path)
		if err != nil {
			return nil, err
		}
		defer opened.Close()
		input = opened
	}
	file, err := history.Read(f.name(), input)
	for _, line := range file.Altered[:min(len(file.Altered), maxAlteredShown)] {
		f.warn("%s:%d: the line does not match its checksum, so it was damaged or edited", f.name(), line)
	}
	if err != nil {
		return file, failed(err)
	}
	return file, nil
}

const maxAlteredShown = 5

// choose returns the file's histories that the flags and any KIND/NAME allow, oldest first.
// The kubeconfig's namespace plays no part, since the file may be of any cluster.
func (f *exportFlag) choose(file *history.File, args []string) ([]*history.History, error) {
	var kind, name string
	if len(args) > 0 {
		var err error
		if kind, name, err = inspect.ParseName(args[0]); err != nil {
			return nil, err
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(file.Histories), func(history *history.History) bool {
		instance := history.State.Instance
		return name != "" && (instance.Name != name || !kindIsCalled(instance.Group, instance.Kind, kind)) ||
			f.kube.namespace != "" && instance.Namespace != "" && instance.Namespace != f.kube.namespace ||
			!strings.HasPrefix(instance.UID, f.uid) || f.workflow != "" && instance.Workflow != f.workflow
	})
	if len(chosen) == 0 && len(file.Histories) > 0 {
		return nil, fmt.Errorf("no history in %s matches; it has:\n%s", f.name(), listHistories(file.Histories))
	}
	slices.SortStableFunc(chosen, func(a, b *history.History) int { return a.State.Born.Compare(b.State.Born) })
	return chosen, nil
}

// readOne returns the file, and the histories of the one name that is meant. A file of one name needs no argument.
func (f *exportFlag) readOne(args []string) (*history.File, []*history.History, error) {
	file, err := f.read()
	if err != nil {
		return nil, nil, err
	}
	chosen, err := f.choose(file, args)
	switch {
	case err != nil:
		return nil, nil, err
	case len(chosen) == 0:
		return nil, nil, fmt.Errorf("%s has no histories", f.name())
	case slices.ContainsFunc(chosen, func(history *history.History) bool { return history.State.Instance.Ref != chosen[0].State.Instance.Ref }):
		return nil, nil, fmt.Errorf("%s has several instances; which is meant?\n%s", f.name(), listHistories(chosen))
	}
	return file, chosen, nil
}

func listHistories(histories []*history.History) string {
	const shown = 20
	var lines []string
	for _, history := range histories[:min(len(histories), shown)] {
		instance := history.State.Instance
		line := "  " + instance.String()
		if instance.Namespace != "" {
			line += " -n " + instance.Namespace
		}
		lines = append(lines, line+" --uid "+instance.UID)
	}
	if len(histories) > shown {
		lines = append(lines, fmt.Sprintf("  and %d more", len(histories)-shown))
	}
	return strings.Join(lines, "\n")
}

// kindIsCalled matches KIND[.GROUP] where no cluster is there to give plurals and short names.
func kindIsCalled(group, kind, typed string) bool {
	name, suffix, qualified := strings.Cut(strings.ToLower(typed), ".")
	kind = strings.ToLower(kind)
	return (!qualified || suffix == group) && slices.Contains([]string{kind, kind + "s", kind + "es", strings.TrimSuffix(kind, "y") + "ies"}, name)
}

var errNoInstance = errors.New("missing KIND/NAME")

func statesByKey(file *history.File) func(events.Key) []*engine.State {
	states := map[events.Key][]*engine.State{}
	for _, history := range file.Histories {
		key := history.State.Instance.Key()
		states[key] = append(states[key], history.State)
	}
	return func(key events.Key) []*engine.State { return states[key] }
}
