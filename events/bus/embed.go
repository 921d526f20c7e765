package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// ErrLocked means that another process is using the data directory.
var ErrLocked = errors.New("in use by another Reckon")

// EmbedOptions configure the embedded server.
type EmbedOptions struct {
	// DataDir is created if need be. The streams go in its "jetstream" directory.
	DataDir string
	// Listen is HOST:PORT, where port 0 picks a free one. If it is empty, only this process can connect.
	Listen string

	// Prefix is the installation's, to which agents and handlers are confined.
	Prefix string
	// Token, or User and Password, are accepted beside the generated [Credentials], and may do anything.
	Token          string
	User, Password string
	// CertFile and KeyFile turn on TLS for the listener.
	CertFile, KeyFile string

	Logger *slog.Logger
}

// Embedded is a NATS server inside this process. It syncs every write to disk.
type Embedded struct {
	credentials *Credentials
	server      *supervisor
	// stopSupervising returns once no server will be started again.
	stopSupervising func()
	conn            *nats.Conn
	lock            *flock.Flock
	url             string
}

// Embed starts a server, and returns once its streams are recovered.
func Embed(ctx context.Context, options EmbedOptions) (*Embedded, error) {
	settings, err := options.settings()
	if err != nil {
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	if err := os.MkdirAll(options.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	e := &Embedded{lock: flock.New(filepath.Join(options.DataDir, "nats.lock"))}
	if locked, err := e.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking data directory %s: %w", options.DataDir, err)
	} else if !locked {
		return nil, fmt.Errorf("data directory %s is %w: stop that one, or use another directory", options.DataDir, ErrLocked)
	}
	e.credentials = loadCredentials(options.DataDir)
	settings.CustomClientAuthentication = authenticator{options, e.credentials}
	if err := e.start(ctx, options, settings); err != nil {
		e.Close()
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	return e, nil
}

func (o EmbedOptions) settings() (*server.Options, error) {
	switch {
	case o.DataDir == "":
		return nil, errors.New("it needs a data directory")
	case o.Token != "" && o.User != "":
		return nil, errors.New("give a token or a user, not both")
	case (o.User == "") != (o.Password == ""):
		return nil, errors.New("a user and a password go together")
	}
	settings := &server.Options{
		ServerName: serverName(o.DataDir), JetStream: true, StoreDir: o.DataDir, SyncAlways: true, NoSigs: true,
		DontListen: o.Listen == "",
	}
	if o.Listen == "" {
		return settings, nil
	}
	host, port, err := net.SplitHostPort(o.Listen)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("listen address %q: write HOST:PORT, such as 127.0.0.1:4222", o.Listen)
	}
	if host == "localhost" {
		host = "127.0.0.1"
	}
	settings.Host, settings.Port = host, cmp.Or(int(number), server.RANDOM_PORT)
	if o.CertFile != "" || o.KeyFile != "" {
		if settings.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: o.CertFile, KeyFile: o.KeyFile}); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

func (e *Embedded) start(ctx context.Context, options EmbedOptions, settings *server.Options) (err error) {
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler)).With("nats", "embedded")
	if settings.Port > 0 { // a client that waits for the port must find the credentials at once
		e.announce(ctx, settings, settings.Port, logger)
	}
	e.server = &supervisor{settings: settings, logger: logger}
	if err := e.server.start(ctx); err != nil {
		return err
	}
	if address, ok := e.server.running.Load().Addr().(*net.TCPAddr); ok {
		e.announce(ctx, settings, address.Port, logger)
	}
	e.conn, err = nats.Connect("", append(connectionSettings("", logger),
		nats.InProcessServer(e.server), nats.PingInterval(nats.DefaultPingInterval),
		nats.UserInfo(string(worker), e.credentials.Password(worker)))...)
	if err == nil {
		e.stopSupervising = e.server.supervise(ctx)
	}
	return err
}

// announce sets the URL, and saves the credentials with it.
func (e *Embedded) announce(ctx context.Context, settings *server.Options, port int, logger *slog.Logger) {
	scheme, host := "nats://", settings.Host
	if settings.TLSConfig != nil {
		scheme = "tls://"
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	e.url = scheme + net.JoinHostPort(host, strconv.Itoa(port))
	if err := e.credentials.listenAt(e.url); err != nil {
		// A full disk must not stop the start, and the cluster has them too.
		logger.WarnContext(ctx, "commands will not find the credentials in the data directory", "error", err)
	}
}

// Conn is the in-process connection. [Embedded.Close] closes it.
func (e *Embedded) Conn() *nats.Conn { return e.conn }

// URL is where other processes on this machine connect, or empty if the server does not listen.
func (e *Embedded) URL() string { return e.url }

// Credentials is nil if the server does not listen, since nobody could use them.
func (e *Embedded) Credentials() *Credentials {
	if e.url == "" {
		return nil
	}
	return e.credentials
}

// Close stops the server and frees the data directory.
func (e *Embedded) Close() {
	if e.conn != nil {
		e.conn.Close()
	}
	if e.stopSupervising != nil {
		e.stopSupervising()
	}
	if e.server != nil {
		e.server.stop()
	}
	// The lock goes with the process in any case.
	_ = e.lock.Unlock()
}

// serverLog passes on what an operator needs, and keeps the reason for a failed start.
type serverLog struct {
	logger *slog.Logger
	mu     sync.Mutex
	fatal  error
	// failed gets a value at a storage failure.
	failed chan struct{}
}

func (l *serverLog) report(level slog.Level, message string) {
	l.logger.Log(context.Background(), level, message)
	if isStorageFailure(message) {
		select {
		case l.failed <- struct{}{}:
		default:
		}
	}
}

func (l *serverLog) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fatal = cmp.Or(l.fatal, fmt.Errorf(format, args...))
}

func (l *serverLog) Errorf(format string, args ...any) {
	l.report(slog.LevelError, fmt.Sprintf(format, args...))
}
func (l *serverLog) Warnf(format string, args ...any) {
	l.report(slog.LevelWarn, fmt.Sprintf(format, args...))
}
func (l *serverLog) Noticef(format string, args ...any) { l.logger.Debug(fmt.Sprintf(format, args...)) }
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Tracef(string, ...any)              {}

// Link is a connection to NATS, which may be to a server in this process.
type Link struct {
	Conn *nats.Conn
	// Credentials are those of the embedded server, if there is one and it listens.
	Credentials *Credentials
	// Close also stops the embedded server.
	Close func()
}

// ConnectOrEmbed starts a server if embed has a data directory, and that server then accepts the
// client's credentials too. Otherwise it waits until the client can connect.
func ConnectOrEmbed(ctx context.Context, client Options, embed EmbedOptions, prefix string, logger *slog.Logger) (Link, error) {
	if embed.DataDir == "" {
		client.Wait, client.Logger = true, logger
		conn, err := Connect(ctx, client)
		return Link{Conn: conn, Close: conn.Close}, err
	}
	embed.Prefix = prefix
	embed.Token, embed.User, embed.Password = client.Token, client.User, client.Password
	embed.CertFile, embed.KeyFile, embed.Logger = client.CertFile, client.KeyFile, logger
	embedded, err := Embed(ctx, embed)
	if err != nil {
		return Link{}, err
	}
	if embedded.URL() == "" {
		logger.InfoContext(ctx, "embedded NATS takes no clients; for other commands and handlers, give --nats-listen a free address")
	} else {
		logger.InfoContext(ctx, "embedded NATS is listening", "url", embedded.URL())
	}
	return Link{embedded.Conn(), embedded.Credentials(), embedded.Close}, nil
}
