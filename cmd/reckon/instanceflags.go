package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// defaultNATS is tried when no server is named. Tests replace it.
var defaultNATS = nats.DefaultURL

const (
	// guessPatience bounds each request to a NATS server that nobody asked for.
	guessPatience      = 2 * time.Second
	completionPatience = 5 * time.Second
)

// instanceFlags find an installation, and an instance in it.
type instanceFlags struct {
	cmd           *cobra.Command
	kube          *kubeFlags
	nats          *natsFlags
	uid, workflow string
	// needCluster is for commands that write to the instance.
	needCluster bool
}

// addInstallationFlags adds the cluster's flags, -n, -A and those of NATS.
func addInstallationFlags(cmd *cobra.Command) *instanceFlags {
	return &instanceFlags{cmd: cmd, kube: addKubeFlags(cmd).withAllNamespaces(cmd), nats: addNATSFlags(cmd)}
}

// addInstanceFlags also adds --uid and --workflow, and completes a first argument of KIND/NAME.
func addInstanceFlags(cmd *cobra.Command) *instanceFlags {
	f := addInstallationFlags(cmd)
	cmd.Flags().StringVar(&f.uid, "uid", "", "`UID` of the incarnation, or its start, if not the newest")
	cmd.Flags().StringVar(&f.workflow, "workflow", "", "`name` of the workflow, where several are attached")
	completeFlag(cmd, "uid")
	completeFlag(cmd, "workflow")
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = f.completeInstance
	}
	return f
}

func (f *instanceFlags) completeInstance(cmd *cobra.Command, args []string, _ string) (names []string, directive cobra.ShellCompDirective) {
	directive = cobra.ShellCompDirectiveNoFileComp
	namespace, err := f.kube.chosenNamespace()
	if len(args) > 0 || err != nil || readEnvironment(cmd.Flags()) != nil {
		return nil, directive
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	in, disconnect, err := f.open(ctx)
	if err != nil {
		return nil, directive
	}
	defer disconnect()
	if listing, err := in.List(ctx, inspect.Selection{Namespace: namespace}); err == nil {
		for _, report := range listing.Reports() {
			names = append(names, output.Line(strings.ToLower(report.Instance.Kind)+"/"+report.Instance.Name))
		}
	}
	if !slices.Contains([]string{"run", "cancel", "adopt", "abandon"}, cmd.Name()) {
		for _, name := range in.Workflows() {
			names = append(names, output.Line("workflow/"+name))
		}
	}
	return slices.Compact(names), directive
}

// open reaches the cluster, NATS or both, until disconnect is called.
func (f *instanceFlags) open(ctx context.Context) (in *inspect.Installation, disconnect func(), err error) {
	sources := inspect.Sources{NeedCluster: f.needCluster, Warn: func(err error) { f.warn("%v", err) }}
	sources.Cluster, err = f.kube.client()
	sources.NoCluster = err
	if err != nil && (f.kube.kubeconfig != "" || f.kube.context != "") {
		return nil, nil, err
	}

	disconnect, err = f.openStore(ctx, &sources)
	if err != nil {
		return nil, nil, err
	}
	if in, err = inspect.Open(ctx, sources); err != nil {
		disconnect()
		return nil, nil, err
	}
	if in.Mismatch != nil {
		f.warn("%v", in.Mismatch)
	}
	return in, disconnect, nil
}

// openStore takes the server that the user names, or else the cluster's own, or else one at the default address.
// Only the first must be there.
func (f *instanceFlags) openStore(ctx context.Context, sources *inspect.Sources) (disconnect func(), err error) {
	server := *f.nats
	server.bus.Login = f.kube.login(bus.Reader, "")
	server.tellOutages(f.cmd.ErrOrStderr())
	if server.bus.URL != "" {
		sources.Store, disconnect, err = server.readStore(ctx)
		return disconnect, err
	}
	sources.DefaultServer = true
	sources.Store, disconnect, sources.NotInCluster = server.readInPod(ctx, sources.Cluster, (*natsFlags).readStore)
	if sources.NotInCluster == nil {
		sources.InCluster = true
		return disconnect, nil
	}
	server.bus.URL, server.store.Timeout, server.store.Patience = defaultNATS, guessPatience, guessPatience
	sources.Store, disconnect, err = server.readStore(ctx)
	switch {
	case err == nil:
		return disconnect, nil
	case errors.Is(err, bus.ErrNoCredentials) && errors.Is(sources.NotInCluster, errNoNATS):
		sources.NoStore = err
	default:
		sources.NoStore = sources.NotInCluster
	}
	return func() {}, nil
}

func (f *instanceFlags) warn(format string, args ...any) {
	fmt.Fprintf(f.cmd.ErrOrStderr(), "reckon: warning: %s\n", output.Text(fmt.Sprintf(format, args...)))
}

// query combines an argument of KIND/NAME with the flags.
func (f *instanceFlags) query(argument string) (query inspect.Query, err error) {
	query = inspect.Query{UID: f.uid, Workflow: f.workflow}
	if query.Kind, query.Name, err = inspect.ParseName(argument); err == nil {
		query.Namespace, err = f.kube.chosenNamespace()
	}
	return query, err
}

// withQuery calls one of two functions with the installation open, by whether an argument of KIND/NAME means an instance or a Workflow.
func (f *instanceFlags) withQuery(ctx context.Context, argument string, onInstance, onWorkflow func(*inspect.Installation, inspect.Query) error) error {
	query, err := f.query(argument)
	if err != nil {
		return err
	}
	in, disconnect, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer disconnect()
	isWorkflow, err := in.MeansWorkflow(ctx, query)
	switch {
	case err != nil:
		return err
	case isWorkflow:
		return onWorkflow(in, query)
	}
	return onInstance(in, query)
}

// withFound is withQuery for the one incarnation or Workflow that is meant.
func (f *instanceFlags) withFound(ctx context.Context, argument string,
	onInstance func(*inspect.Installation, inspect.Found) error, onWorkflow func(*inspect.Installation, inspect.FoundWorkflow) error,
) error {
	either := func(in *inspect.Installation, query inspect.Query) error {
		return onFound(ctx, in, query, onInstance, onWorkflow)
	}
	return f.withQuery(ctx, argument, either, either)
}

func onFound(ctx context.Context, in *inspect.Installation, query inspect.Query,
	onInstance func(*inspect.Installation, inspect.Found) error, onWorkflow func(*inspect.Installation, inspect.FoundWorkflow) error,
) error {
	isWorkflow, err := in.MeansWorkflow(ctx, query)
	if err != nil {
		return err
	}
	if isWorkflow {
		found, err := in.FindWorkflow(ctx, query)
		if err != nil {
			return err
		}
		return onWorkflow(in, found)
	}
	found, err := in.Find(ctx, query)
	if err != nil {
		return err
	}
	return onInstance(in, found)
}
