package bus_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/store"
)

func embedListening(t *testing.T, dataDir string) *bus.Embedded {
	t.Helper()
	embedded := must(bus.Embed(t.Context(), bus.EmbedOptions{DataDir: dataDir, Listen: "127.0.0.1:0"}))
	t.Cleanup(embedded.Close)
	return embedded
}

func TestEachUserOfTheEmbeddedServerMayDoOnlyItsWork(t *testing.T) {
	embedded := embedListening(t, t.TempDir())
	credentials, agent := embedded.Credentials(), bus.Agent("edge.1")
	for _, login := range []nats.Option{
		nats.Token(""), nats.UserInfo("admin", ""), nats.UserInfo("", ""),
		nats.UserInfo("admin", credentials.Password(bus.Reader)), nats.UserInfo("worker", credentials.Password(bus.Admin)),
		nats.UserInfo("agent-other", credentials.Password(agent)), nats.UserInfo("agent-*", credentials.Password("agent-*")),
	} {
		if _, err := nats.Connect(embedded.URL(), login); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("a wrong login gave %v", err)
		}
	}

	for action, allowed := range map[string][]bus.User{
		"publish $JS.API.STREAM.PURGE.RECKON_HISTORY":   {},
		"publish reckon.history.00.default.key.id":      {},
		"publish reckon.call.greet.do":                  {},
		"publish $JS.API.STREAM.MSG.GET.RECKON_HISTORY": {bus.Reader},
		"publish reckon.hub.edge~1.heartbeat":           {agent},
		"publish reckon.hub.other.heartbeat":            {},
		"publish reckon.observed.local.all.shared.x.y":  {},
		"subscribe reckon.call.greet.do":                {bus.Handler},
		"subscribe reckon.history.>":                    {bus.Reader},
		"subscribe reckon.agent.edge~1.assignment":      {agent},
		"subscribe _INBOX.>":                            {},
	} {
		for _, user := range []bus.User{bus.Admin, bus.Reader, bus.Handler, agent} {
			conn := must(nats.Connect(credentials.URL(user), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
			var err error
			if verb, subject, _ := strings.Cut(action, " "); verb == "publish" {
				err = conn.Publish(subject, nil)
			} else {
				_, err = conn.SubscribeSync(subject)
			}
			err = errors.Join(err, conn.Flush(), conn.LastError())
			if want := user == bus.Admin || len(allowed) > 0 && allowed[0] == user; (err == nil) != want {
				t.Errorf("%s: %s gave %v", user, action, err)
			}
			conn.Close()
		}
	}
	if _, err := nats.Connect(credentials.URL(bus.Agent("local"))); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("an agent for the hub itself gave %v", err)
	}
}

func TestCredentialsAreFoundInTheDataDirectoryOrElseTheCluster(t *testing.T) {
	dataDir := filepath.Join(t.TempDir(), "data dir")
	first := embedListening(t, dataDir)
	password := first.Credentials().Password(bus.Reader)
	first.Close()
	embedded := embedListening(t, dataDir)
	if embedded.Credentials().Password(bus.Reader) != password {
		t.Error("a restart changed the passwords")
	}
	must(store.Open(t.Context(), embedded.Conn(), store.Options{}))
	read := func(url string, fromCluster ...string) error {
		conn, err := bus.Connect(t.Context(), bus.Options{URL: url, Login: bus.Login{
			User: bus.Reader, FromCluster: func(context.Context, bus.User) ([]string, error) {
				if len(fromCluster) == 0 {
					return nil, fmt.Errorf("no Secret")
				}
				return fromCluster, nil
			},
		}})
		if err != nil {
			return err
		}
		defer conn.Close()
		_, err = store.Open(t.Context(), conn, store.Options{ReadOnly: true})
		return err
	}
	for _, url := range []string{embedded.URL(), embedded.Credentials().URL(bus.Handler)} {
		if err := read(url); err != nil {
			t.Errorf("by the data directory: %v", err)
		}
	}
	must(bus.Connect(t.Context(), bus.Options{URL: embedded.URL(), Login: bus.Login{User: bus.Agent("edge")}})).Close()

	files := filepath.Join(dataDir, "credentials")
	for _, path := range append(must(filepath.Glob(filepath.Join(files, "*"))), files) {
		if mode := must(os.Stat(path)).Mode(); mode.Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, mode)
		}
	}
	if err := os.RemoveAll(files); err != nil {
		t.Fatal(err)
	}
	if err := read(embedded.URL(), "another cluster's", password); err != nil {
		t.Errorf("by the cluster: %v", err)
	}
	wantRefusal(t, read(embedded.URL()), "no Secret")
	wantRefusal(t, read(embedded.URL(), "another cluster's"), "may serve another cluster")
}

// A port-forward to a busy node accepts a connection and may then say nothing.
func TestAMissedGreetingIsNotTakenForAServerWithoutPasswords(t *testing.T) {
	embedded := embedListening(t, t.TempDir())
	forward := must(net.Listen("tcp", "127.0.0.1:0"))
	defer forward.Close()
	go func() {
		for first := true; ; first = false {
			client, err := forward.Accept()
			if err != nil {
				return
			}
			if first {
				client.Close()
				continue
			}
			server := must(net.Dial("tcp", strings.TrimPrefix(embedded.URL(), "nats://")))
			relay := func(to, from net.Conn) {
				_, _ = io.Copy(to, from)
				to.Close()
			}
			go relay(server, client)
			go relay(client, server)
		}
	}()
	login := bus.Login{User: bus.Reader, FromCluster: func(context.Context, bus.User) ([]string, error) {
		return []string{embedded.Credentials().Password(bus.Reader)}, nil
	}}
	conn, err := bus.Connect(t.Context(), bus.Options{URL: forward.Addr().String(), Login: login, Wait: true})
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}
