package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
)

const connectTimeout = 5 * time.Second

// Options say how to reach external servers. The JetStream domain is an option of the store.
type Options struct {
	// URL is one server, or several with commas between them.
	URL string
	// Tunnel, if set, takes the place of the URL, the credentials and TLS.
	Tunnel *Tunnel
	// Name identifies the connection in the server's monitoring.
	Name string

	CredentialsFile string
	// NKeyFile holds an NKey seed.
	NKeyFile       string
	Token          string
	User, Password string
	// Login is used only if none of those is given.
	Login Login

	CAFile, CertFile, KeyFile string
	// TLSFirst makes the TLS handshake before the server's greeting.
	TLSFirst bool

	// InboxPrefix replaces _INBOX, so that permissions can keep one user's replies from another.
	InboxPrefix string
	// Wait retries an unreachable server until the context ends. Refused credentials fail at once all the same.
	Wait   bool
	Logger *slog.Logger
	// OnChange, if set, hears in place of the log that the connection is lost, and that it is back.
	OnChange func(connected bool)
}

// Connect returns a connection that reconnects for ever. While it is down,
// publishing fails at once instead of queueing messages that would arrive stale.
func Connect(ctx context.Context, options Options) (*nats.Conn, error) {
	if options.Tunnel != nil {
		return options.Tunnel.connect(ctx, options.settings(slog.New(slog.DiscardHandler)))
	}
	servers, err := serverNames(options.URL)
	if err != nil {
		return nil, err
	}
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler)).With("nats", servers)
	security, err := options.security()
	if err != nil {
		return nil, fmt.Errorf("NATS at %s: %w", servers, err)
	}
	settings := append(options.settings(logger), security...)
	if options.InboxPrefix != "" {
		settings = append(settings, nats.CustomInboxPrefix(options.InboxPrefix))
	}

	retries := backoff.NewExponentialBackOff(backoff.WithMaxInterval(10*time.Second), backoff.WithMaxElapsedTime(0))
	conn, err := backoff.RetryNotifyWithData(func() (*nats.Conn, error) {
		conn, err := options.connect(ctx, settings)
		if err != nil && (!options.Wait || !unreachable(err)) {
			return nil, backoff.Permanent(err)
		}
		return conn, err
	}, backoff.WithContext(retries, ctx), func(err error, wait time.Duration) {
		logger.Warn("cannot reach NATS", "error", err, "retryIn", wait.Round(time.Millisecond))
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS at %s: %w", servers, err)
	}
	return conn, nil
}

func unreachable(err error) bool {
	if errors.Is(err, ErrNoCredentials) {
		return false
	}
	var network *net.OpError
	// TLS reports a peer's alert, such as a refused certificate, as a "remote error".
	return errors.As(err, &network) && network.Op != "remote error" ||
		errors.Is(err, nats.ErrNoServers) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, io.EOF)
}

func (o Options) settings(logger *slog.Logger) []nats.Option {
	settings := connectionSettings(o.Name, logger)
	if o.OnChange == nil {
		return settings
	}
	return append(settings,
		nats.DisconnectErrHandler(func(*nats.Conn, error) { o.OnChange(false) }),
		nats.ReconnectHandler(func(*nats.Conn) { o.OnChange(true) }))
}

func connectionSettings(name string, logger *slog.Logger) []nats.Option {
	return []nats.Option{
		nats.Name(cmp.Or(name, "reckon")),
		nats.Timeout(connectTimeout),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.ReconnectBufSize(-1),
		// Credentials may be rotated on disk, or the server's users restored.
		nats.IgnoreAuthErrorAbort(),
		// A silent server is left after 6 to 9 s, inside the time allowed for a takeover.
		nats.PingInterval(3 * time.Second),
		nats.MaxPingsOutstanding(2),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { logger.Warn("lost the NATS connection", "error", err) }),
		nats.ReconnectHandler(func(conn *nats.Conn) { logger.Info("reconnected to NATS", "server", conn.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			logger.Warn("NATS reported an error", "error", err)
		}),
	}
}

func (o Options) security() ([]nats.Option, error) {
	var methods []nats.Option
	if o.CredentialsFile != "" {
		if _, err := os.Stat(o.CredentialsFile); err != nil {
			return nil, fmt.Errorf("credentials file: %w", err)
		}
		methods = append(methods, nats.UserCredentials(o.CredentialsFile))
	}
	if o.NKeyFile != "" {
		method, err := nats.NkeyOptionFromSeed(o.NKeyFile)
		if err != nil {
			return nil, fmt.Errorf("NKey file %s: %w", o.NKeyFile, err)
		}
		methods = append(methods, method)
	}
	if o.Token != "" {
		methods = append(methods, nats.Token(o.Token))
	}
	if o.User != "" {
		methods = append(methods, nats.UserInfo(o.User, o.Password))
	}
	switch {
	case len(methods) > 1:
		return nil, errors.New("give only one of a credentials file, an NKey, a token and a user")
	case o.Password != "" && o.User == "":
		return nil, errors.New("a password needs a user")
	case (o.CertFile == "") != (o.KeyFile == ""):
		return nil, errors.New("a TLS certificate and its key go together")
	}
	if o.CAFile != "" {
		methods = append(methods, nats.RootCAs(o.CAFile))
	}
	if o.CertFile != "" {
		methods = append(methods, nats.ClientCert(o.CertFile, o.KeyFile))
	}
	if o.TLSFirst {
		methods = append(methods, nats.TLSHandshakeFirst())
	}
	return methods, nil
}

// serverNames gives the servers without their credentials. It parses them
// before the client does, whose errors would quote a whole URL.
func serverNames(urls string) (string, error) {
	var names []string
	for address := range strings.SplitSeq(urls, ",") {
		address = strings.TrimSpace(address)
		if address == "" {
			continue
		}
		if !strings.Contains(address, "://") {
			address = "nats://" + address
		}
		parsed, err := url.Parse(address)
		// An @ that is not in the user part, or one after a server without, is a sign of an unescaped password.
		if err != nil || parsed.Hostname() == "" || parsed.User == nil && strings.Contains(address, "@") ||
			parsed.User == nil && len(names) == 0 && strings.Contains(urls, "@") {
			return "", fmt.Errorf("NATS URL %d is not valid: write nats://HOST:PORT, percent-encode any credentials in it, and give them for every server", len(names)+1)
		}
		names = append(names, parsed.Scheme+"://"+parsed.Host)
	}
	if len(names) == 0 {
		return "", errors.New("no NATS URL: give one such as nats://HOST:4222")
	}
	return strings.Join(names, ","), nil
}
