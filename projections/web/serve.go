package web

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

//go:embed assets
var assets embed.FS

// policy allows the page's own files and nothing else. With no trusted types, no string can become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const (
	headerPatience = 10 * time.Second
	maxHeaderBytes = 64 << 10
)

// Serve answers on the listener until the context ends, and closes it. It is called once.
// Name is a host name by which the page may be asked for, besides localhost and addresses.
// The page is at /TOKEN/, and nothing is served elsewhere.
func (s *Site) Serve(ctx context.Context, listener net.Listener, name, token string) error {
	defer listener.Close()
	files, err := fs.Sub(assets, "assets")
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	s.routes(mux)

	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler: guard(behindToken(mux, token), name), ReadHeaderTimeout: headerPatience, MaxHeaderBytes: maxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return ctx },
	}
	group.Go(func() error {
		s.source.follow(ctx)
		<-ctx.Done()
		return server.Close()
	})
	group.Go(func() error { return server.Serve(listener) })
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func guard(next http.Handler, name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		if !ownHost(r.Host, name) {
			http.Error(w, "This page is not served under that host name. Use the address that reckon printed.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

// ownHost keeps out a web site that has pointed its own name at this machine. An address cannot
// be pointed elsewhere, and the port is passed over because a tunnel changes it.
func ownHost(header, name string) bool {
	host := (&url.URL{Host: header}).Hostname()
	_, err := netip.ParseAddr(host)
	return err == nil || strings.EqualFold(host, "localhost") || name != "" && strings.EqualFold(host, name)
}
