package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/projections/inspect"
	"github.com/reckon-dev/reckon/projections/web"
)

const usualPageAddress = "127.0.0.1:7325"

func newUICommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a read-only web page of instances and their histories",
		Long: `Serve a web page until interrupted. It lists the instances of every namespace as
they change, and shows each one's plan, runs, events and targets at any point in
its history, and what it waits for.

The page changes nothing. Its address holds a token, without which nothing is served.`,
		Example: `  reckon ui
  reckon ui -n shop
  reckon ui --file report.jsonl`,
		Args: arguments(),
	}
	f, page := addExportFlag(addInstallationFlags(cmd)), addPageFlag(cmd, "listen")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		open := liveSite
		if f.path != "" {
			open = exportedSite
		}
		site, err := open(f)
		if err != nil {
			return err
		}
		address, serve, err := page.listen(cmd.Context(), site)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The page is at %s (Ctrl-C stops it)\n", address)
		return serve()
	}
	return cmd
}

// exportedSite shows as much of a damaged file as can be read.
func exportedSite(f *exportFlag) (*web.Site, error) {
	file, damage, err := f.readSome(nil)
	if err != nil {
		return nil, err
	}
	if damage != nil {
		f.warn("%v", damage)
	}
	site := web.FromFile(currentBuild().Version, filepath.Base(file.Name), file, damage)
	site.Namespace = f.kube.namespace
	return site, nil
}

func liveSite(f *exportFlag) (*web.Site, error) {
	connect := func(ctx context.Context) (inspect.Sources, func(), error) {
		in, disconnect, err := f.open(ctx)
		if err != nil {
			return inspect.Sources{}, nil, err
		}
		if err := in.NeedStore("the page"); err != nil {
			disconnect()
			return inspect.Sources{}, nil, err
		}
		return in.Sources, disconnect, nil
	}
	// A wrong address is better told here than on the page.
	_, disconnect, err := connect(f.cmd.Context())
	if err != nil {
		return nil, err
	}
	disconnect()
	return web.Live(currentBuild().Version, f.kube.namespace, connect), nil
}

// pageFlag is where the page is served.
type pageFlag struct {
	cmd           *cobra.Command
	name, address string
}

func addPageFlag(cmd *cobra.Command, name string) *pageFlag {
	f := &pageFlag{cmd: cmd, name: name}
	cmd.Flags().StringVar(&f.address, name, "", "`HOST:PORT` of the web page: by default "+usualPageAddress+" or, if that is taken, a free port")
	return f
}

// listen returns the page's URL, and a function that serves it until the context ends.
func (f *pageFlag) listen(ctx context.Context, site *web.Site) (url string, serve func() error, err error) {
	address := cmp.Or(f.address, usualPageAddress)
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", nil, fmt.Errorf("--%s is %q; write HOST:PORT, such as %s", f.name, address, usualPageAddress)
	}
	host = cmp.Or(host, "127.0.0.1")
	var config net.ListenConfig
	listener, err := config.Listen(ctx, "tcp", net.JoinHostPort(host, port))
	if f.address == "" && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = config.Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return "", nil, fmt.Errorf("--%s: %w", f.name, err)
	}
	if bound, ok := listener.Addr().(*net.TCPAddr); ok && !bound.IP.IsLoopback() {
		fmt.Fprintf(f.cmd.ErrOrStderr(), "reckon: warning: the page is served without TLS, so whoever can watch the traffic to %s can read its token and the histories\n", bound)
	}
	token := rand.Text()
	return "http://" + listener.Addr().String() + "/" + token + "/", func() error { return site.Serve(ctx, listener, host, token) }, nil
}
