package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/store"
)

// natsFlags find an installation on NATS. Their names and variables are the nats CLI's.
type natsFlags struct {
	bus   bus.Options
	store store.Options
	// prefixGiven reports whether the user has chosen the prefix. installed is the one that the cluster names, if it is known.
	prefixGiven func() bool
	installed   string
}

// addNATSFlags adds --nats, the credentials, TLS, the JetStream domain and the prefix.
func addNATSFlags(cmd *cobra.Command) *natsFlags {
	f := &natsFlags{bus: bus.Options{Name: "reckon " + cmd.Name()}}
	for _, flag := range []struct {
		value                 *string
		name, variable, usage string
	}{
		{&f.bus.URL, "nats", "NATS_URL", "`URL` of a NATS server, or several with commas between them"},
		{&f.bus.CredentialsFile, "creds", "NATS_CREDS", "NATS credentials `file`"},
		{&f.bus.NKeyFile, "nkey", "NATS_NKEY", "NATS NKey seed `file`"},
		{&f.bus.Token, "token", "NATS_TOKEN", "NATS `token`"},
		{&f.bus.User, "user", "NATS_USER", "NATS user `name`"},
		{&f.bus.Password, "password", "NATS_PASSWORD", "NATS `password`"},
		{&f.bus.CAFile, "tlsca", "NATS_CA", "`file` of authorities that vouch for the NATS server"},
		{&f.bus.CertFile, "tlscert", "NATS_CERT", "TLS certificate `file` for NATS"},
		{&f.bus.KeyFile, "tlskey", "NATS_KEY", "TLS key `file` for NATS"},
		{&f.bus.InboxPrefix, "inbox-prefix", "NATS_INBOX_PREFIX", "`subject` under which NATS replies arrive, if not _INBOX"},
		{&f.store.Domain, "js-domain", "NATS_JS_DOMAIN", "JetStream `domain`"},
	} {
		cmd.Flags().StringVar(flag.value, flag.name, "", flag.usage)
		fromEnvironment(cmd, flag.name, flag.variable)
	}
	cmd.Flags().BoolVar(&f.bus.TLSFirst, "tlsfirst", false, "make the TLS handshake before the NATS server's greeting")
	fromEnvironment(cmd, "tlsfirst", "NATS_TLS_FIRST")
	cmd.Flags().StringVar(&f.store.Prefix, "prefix", store.DefaultPrefix, "`name` that starts the installation's subjects and streams")
	fromEnvironment(cmd, "prefix", "RECKON_PREFIX")
	f.prefixGiven = func() bool { return cmd.Flags().Changed("prefix") || os.Getenv("RECKON_PREFIX") != "" }
	return f
}

// tellOutages has a command say when it has lost NATS, so that it does not seem to hang.
func (f *natsFlags) tellOutages(w io.Writer) {
	f.bus.OnChange = func(connected bool) {
		if connected {
			fmt.Fprintln(w, "reckon: connected to NATS again")
		} else {
			fmt.Fprintln(w, "reckon: warning: lost the connection to NATS; will keep trying")
		}
	}
}

// connect tries the servers once.
func (f *natsFlags) connect(ctx context.Context) (*nats.Conn, error) {
	if f.bus.URL == "" && f.bus.Tunnel == nil {
		return nil, errors.New("no NATS server is configured: " + nameAServer)
	}
	return bus.Connect(ctx, f.bus)
}

// readStore opens the installation's streams for reading, until disconnect is called.
func (f *natsFlags) readStore(ctx context.Context) (streams *store.Store, disconnect func(), err error) {
	conn, err := f.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	options := f.store
	options.ReadOnly = true
	if streams, err = store.Open(ctx, conn, options); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return streams, conn.Close, nil
}
