package bus_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bustest"
)

const secret = "hunter2"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func file(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantRefusal(t *testing.T, err error, mention string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), mention) || strings.Contains(err.Error(), secret) {
		t.Errorf("got error %v, want one with %q and no secret", err, mention)
	}
}

func selfSigned(t *testing.T) (cert, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	return file(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})),
		file(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))}))
}

func TestEachWayToAuthenticate(t *testing.T) {
	operator, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	userJWT := must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account))
	cert, key := selfSigned(t)
	for name, test := range map[string]struct {
		server      func(*server.Options)
		right, fail bus.Options
	}{
		"token": {func(o *server.Options) { o.Authorization = "right" }, bus.Options{Token: "right"}, bus.Options{Token: secret}},
		"user": {
			func(o *server.Options) { o.Username, o.Password = "me", "right" },
			bus.Options{User: "me", Password: "right"}, bus.Options{User: "me", Password: secret},
		},
		"nkey": {
			func(o *server.Options) { o.Nkeys = []*server.NkeyUser{{Nkey: must(user.PublicKey())}} },
			bus.Options{NKeyFile: file(t, append(must(user.Seed()), "\r\n"...))}, bus.Options{NKeyFile: file(t, []byte(secret))},
		},
		"credentials file": {
			func(o *server.Options) {
				resolver := new(server.MemAccResolver)
				_ = resolver.Store(must(account.PublicKey()), must(jwt.NewAccountClaims(must(account.PublicKey())).Encode(operator)))
				o.JetStream, o.TrustedKeys, o.AccountResolver = false, []string{must(operator.PublicKey())}, resolver
			},
			bus.Options{CredentialsFile: file(t, must(jwt.FormatUserConfig(userJWT, must(user.Seed()))))}, bus.Options{CredentialsFile: file(t, []byte(secret))},
		},
		"mutual TLS": {
			func(o *server.Options) {
				o.TLSConfig = must(server.GenTLSConfig(&server.TLSConfigOpts{CertFile: cert, KeyFile: key, CaFile: cert, Verify: true}))
				o.TLSConfig.MinVersion, o.TLSTimeout = tls.VersionTLS13, 30
			},
			bus.Options{CAFile: cert, CertFile: cert, KeyFile: key}, bus.Options{CertFile: cert, KeyFile: key},
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := bustest.Start(t, test.server).URL()
			test.right.URL, test.fail.URL, test.fail.Wait = url, url, true
			must(bus.Connect(t.Context(), test.right)).Close()

			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			_, err := bus.Connect(ctx, test.fail)
			wantRefusal(t, err, url)
			if ctx.Err() != nil {
				t.Error("wrong credentials were retried")
			}
		})
	}
}

func TestErrorsNameTheServerAndNoSecret(t *testing.T) {
	host := strings.TrimPrefix(bustest.Start(t, func(o *server.Options) { o.Authorization = "right" }).URL(), "nats://")
	for url, mention := range map[string]string{
		"nats://me:" + secret + "@" + host:    host,
		secret + "@" + host:                   host,
		"nats://me:" + secret + "%zz@" + host: "percent-encode",
		"nats://me:" + secret + "/x@" + host:  "percent-encode",
		"nats://" + secret + "#x@" + host:     "percent-encode",
		"nats://" + secret + ",x@" + host:     "percent-encode",
		",":                                   "no NATS URL",
	} {
		_, err := bus.Connect(t.Context(), bus.Options{URL: url})
		wantRefusal(t, err, mention)
	}
	for mention, options := range map[string]bus.Options{
		"only one":     {Token: secret, User: "me"},
		"needs a user": {Password: secret},
		"go together":  {CertFile: "cert.pem"},
		"absent.creds": {CredentialsFile: filepath.Join(t.TempDir(), "absent.creds")},
	} {
		options.URL = host
		_, err := bus.Connect(t.Context(), options)
		wantRefusal(t, err, mention)
	}
}

type signal chan struct{}

func (s signal) Write(line []byte) (int, error) {
	select {
	case s <- struct{}{}:
	default:
	}
	return len(line), nil
}

func TestConnectWaitsForAServerAndFollowsItsRestart(t *testing.T) {
	late := bustest.Start(t)
	late.Stop()
	_, err := bus.Connect(t.Context(), bus.Options{URL: late.URL()})
	wantRefusal(t, err, late.URL())

	logged, connected := make(signal, 1), make(chan *nats.Conn)
	go func() {
		connected <- must(bus.Connect(t.Context(), bus.Options{URL: late.URL(), Wait: true, Logger: slog.New(slog.NewTextHandler(logged, nil))}))
	}()
	<-logged
	late.Start()
	conn := <-connected
	defer conn.Close()
	back := conn.StatusChanged(nats.CONNECTED)
	late.Restart()
	<-back
	if err := conn.Flush(); err != nil {
		t.Fatal(err)
	}
}

func TestEmbeddedKeepsItsDataAndItsDirectoryToItself(t *testing.T) {
	options := bus.EmbedOptions{DataDir: filepath.Join(t.TempDir(), "new", "data dir")}
	first := must(bus.Embed(t.Context(), options))
	js := must(jetstream.New(first.Conn()))
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "kept"}))
	must(js.Publish(t.Context(), "kept", nil))
	if _, err := bus.Embed(t.Context(), options); !errors.Is(err, bus.ErrLocked) || first.URL() != "" {
		t.Errorf("a second server gave %v, and the first listens on %q", err, first.URL())
	}
	first.Close()

	second := must(bus.Embed(t.Context(), options))
	defer second.Close()
	if state := must(must(jetstream.New(second.Conn())).Stream(t.Context(), "kept")).CachedInfo().State; state.Msgs != 1 {
		t.Errorf("%d messages after a restart", state.Msgs)
	}
}

func TestEmbeddedListensWithCredentialsAndTLS(t *testing.T) {
	cert, key := selfSigned(t)
	embedded := must(bus.Embed(t.Context(), bus.EmbedOptions{DataDir: t.TempDir(), Listen: "localhost:0", Token: "right", CertFile: cert, KeyFile: key}))
	defer embedded.Close()
	must(bus.Connect(t.Context(), bus.Options{URL: embedded.URL(), Token: "right", CAFile: cert})).Close()
	_, err := bus.Connect(t.Context(), bus.Options{URL: embedded.URL(), CAFile: cert})
	wantRefusal(t, err, "Authorization")

	options := bus.EmbedOptions{DataDir: t.TempDir(), Listen: strings.TrimPrefix(embedded.URL(), "tls://")}
	_, err = bus.Embed(t.Context(), options)
	wantRefusal(t, err, "already in use")
	options.Listen = ""
	must(bus.Embed(t.Context(), options)).Close()
}
