package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/bridge/recorder"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus"
)

type bridgeFlags struct {
	kube     *kubeFlags
	nats     *natsFlags
	log      *logFlags
	embedded bus.EmbedOptions
}

func newBridgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bridge --watch RESOURCE...",
		Short: "Record every change to some kinds in NATS, with no workflows",
		Long: `Publish every version of every object of some kinds to JetStream, for reckon
timeline or any NATS client. It only lists and watches, and hashes a Secret's values.

Subjects are PREFIX.observed.TARGET.all.shared.KIND~GROUP.KEY. The prefix is
` + recorder.DefaultPrefix + ` unless set, and may not be that of an installation.`,
		Example: `  reckon bridge --watch deployments,pods --nats nats://127.0.0.1:4222
  reckon bridge --watch certificates.cert-manager.io secrets --retention 168h
  reckon bridge --watch pods --data-dir recording --nats-listen 127.0.0.1:4222`,
	}
	f := &bridgeFlags{kube: addKubeFlags(cmd), nats: addNATSFlags(cmd), log: addLogFlags(cmd)}
	flags := cmd.Flags()
	f.nats.store.Prefix, flags.Lookup("prefix").DefValue = recorder.DefaultPrefix, recorder.DefaultPrefix
	watch := flags.StringSlice("watch", nil, "`resources` to record, as kubectl names them; arguments are taken as more")
	target := flags.String("target", events.Local, "`name` of this cluster in subjects, where several share a stream")
	retention := flags.Duration("retention", recorder.DefaultRetention, "how long observations are kept; 0 is for ever")
	flags.Var((*byteLimit)(&f.nats.store.ObservationMaxBytes), "max-observations-size", "limit on the observations, such as 2Gi, or none")
	flags.IntVar(&f.nats.store.Replicas, "replicas", 0, "`number` of copies of the stream: by default 3 on a NATS cluster")
	flags.StringVar(&f.embedded.DataDir, "data-dir", "", "`directory` of an embedded NATS server, in place of --nats")
	flags.StringVar(&f.embedded.Listen, "nats-listen", "", "`HOST:PORT` where the embedded NATS server takes clients")
	cmd.RunE = func(cmd *cobra.Command, more []string) error {
		names := append(*watch, more...)
		switch embedded := f.embedded.DataDir != ""; {
		case len(names) == 0:
			return errors.New("say what to record, such as --watch deployments,pods")
		case *retention != 0 && *retention < time.Minute:
			return fmt.Errorf("--retention is %s; give a minute or more, or 0 for ever", *retention)
		case *target == "":
			return errors.New("--target cannot be empty")
		case embedded && flags.Changed("nats"):
			return errors.New("give --nats or --data-dir, not both")
		case embedded != (f.embedded.Listen != ""):
			return errors.New("an embedded NATS server needs both --data-dir and --nats-listen")
		case !embedded && f.nats.bus.URL == "":
			return errors.New("say where to record: --nats URL, or --data-dir and --nats-listen for an embedded NATS server")
		}
		config := recorder.Config{Store: f.nats.store}
		if flags.Changed("retention") {
			config.Retention = retention
		}
		if err := f.record(cmd, config, *target, names); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

func (f *bridgeFlags) record(cmd *cobra.Command, config recorder.Config, target string, names []string) (err error) {
	ctx := cmd.Context()
	if config.Logger, err = f.log.logger(cmd); err != nil {
		return err
	}
	client, err := f.kube.client()
	if err != nil {
		return err
	}
	for _, name := range names {
		resource, err := client.FindOne(ctx, name)
		if err != nil {
			return err
		}
		watch := events.Watch{Target: target, Role: events.RoleShared, Group: resource.Group, Kind: resource.Kind.Kind}
		config.Sources = append(config.Sources, events.Source{Watch: watch, Version: resource.Version})
	}
	f.nats.bus.Login = f.kube.login(bus.Admin, "")
	link, err := bus.ConnectOrEmbed(ctx, f.nats.bus, f.embedded, f.nats.store.Prefix, config.Logger)
	if err != nil {
		return err
	}
	defer link.Close()
	config.Cluster, config.NATS = client, link.Conn
	return recorder.Run(ctx, config)
}
