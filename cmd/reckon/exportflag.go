package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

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

// maxAlteredShown bounds the warnings about one file.
const maxAlteredShown = 5

// read returns what precedes the fault, too, in a file that is damaged.
func (f *exportFlag) read() (file *history.File, err error) {
	if f.path == "-" {
		file, err = history.Read("stdin", f.cmd.InOrStdin())
	} else {
		file, err = history.ReadFile(f.path)
	}
	if file == nil {
		return nil, err
	}
	for _, line := range file.Altered[:min(len(file.Altered), maxAlteredShown)] {
		f.warn("%s:%d: the line does not match its checksum, so it was damaged or edited", file.Name, line)
	}
	if err != nil {
		return file, failed(err)
	}
	return file, nil
}

// fileQuery leaves out the kubeconfig's namespace, since a file may be of any cluster.
func (f *exportFlag) fileQuery(args []string) (query inspect.Query, err error) {
	query = inspect.Query{Namespace: f.kube.namespace, UID: f.uid, Workflow: f.workflow}
	if len(args) > 0 {
		query.Kind, query.Name, err = inspect.ParseName(args[0])
	}
	return query, err
}

// readOne returns the file, and the histories of the one name that is meant: an instance's, or else a Workflow's.
func (f *exportFlag) readOne(args []string) (file *history.File, histories []*history.History, workflows []inspect.FoundWorkflow, err error) {
	query, err := f.fileQuery(args)
	if err != nil {
		return nil, nil, nil, err
	}
	file, err = f.read()
	switch {
	case err != nil:
	case query.MeansWorkflowIn(file):
		workflows, err = inspect.WorkflowsInFile(file, query)
	default:
		histories, err = inspect.OneNameInFile(file, query)
	}
	return file, histories, workflows, err
}

// readSome returns as much of a file as can be read, with only the histories that are meant. Damage is why that is not all.
func (f *exportFlag) readSome(args []string) (file *history.File, damage, err error) {
	query, err := f.fileQuery(args)
	if err != nil {
		return nil, nil, err
	}
	file, damage = f.read()
	if damage != nil && (file == nil || len(file.Histories)+len(file.Rollouts) == 0) {
		return nil, nil, damage
	}
	err = inspect.NarrowFile(file, query)
	if err != nil {
		return nil, nil, cmp.Or(damage, err)
	}
	return file, damage, nil
}

var errNoInstance = errors.New("missing KIND/NAME")
