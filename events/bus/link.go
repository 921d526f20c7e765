package bus

import (
	"context"
	"log/slog"

	"github.com/nats-io/nats.go"
)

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
