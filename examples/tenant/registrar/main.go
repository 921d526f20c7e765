// Registrar serves the tenant example's handlers. It gives each host name to
// one tenant at a time, and keeps the names in the directory "hosts".
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/workers/handler"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	conn, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), nats.MaxReconnects(-1))
	if err != nil {
		return fmt.Errorf("connecting to NATS_URL: %w", err)
	}
	defer conn.Close()
	if err := os.MkdirAll("hosts", 0o700); err != nil {
		return err
	}
	hosts, err := os.OpenRoot("hosts")
	if err != nil {
		return err
	}
	defer func() { _ = hosts.Close() }()

	server := handler.NewServer(conn, handler.Options{})
	handler.Register(server, "register-host", registry{hosts}.register)
	handler.RegisterUndo(server, "release-host", registry{hosts}.release)
	return server.Run(ctx)
}

type registration struct {
	Host string `json:"host"`
}

// registry maps each host name to the key of the call that took it. A call
// may come more than once, and the key is how it recognises its own work.
// Each name is a symbolic link, which is made with its content or not at all.
type registry struct{ hosts *os.Root }

func (r registry) register(_ context.Context, call handler.Call[registration]) (registration, error) {
	name := url.PathEscape(call.Input.Host)
	err := r.hosts.Symlink(call.Key, name)
	if !errors.Is(err, fs.ErrExist) {
		return call.Input, err // Reckon tries again after a plain error
	}
	key, err := r.hosts.Readlink(name)
	if err == nil && key != call.Key {
		err = handler.GiveUp(fmt.Errorf("%s belongs to another tenant", call.Input.Host))
	}
	return call.Input, err
}

func (r registry) release(_ context.Context, undo handler.Undo[registration, registration]) error {
	name := url.PathEscape(undo.Input.Host)
	key, err := r.hosts.Readlink(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case key != undo.Key:
		return nil
	}
	return r.hosts.Remove(name)
}
