package deploy

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/workers/handler"
)

const password = "only-for-this-test"

// startNATS runs three servers from the shipped settings, and returns their URLs.
func startNATS(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"ROUTE", "WORKER", "HANDLER", "READER", "ADMIN", "SYSTEM"} {
		t.Setenv(name+"_PASSWORD", password)
	}
	routes := []string{bustest.FreeAddress(t), bustest.FreeAddress(t), bustest.FreeAddress(t)}
	for i, route := range routes {
		t.Setenv(fmt.Sprint("ROUTE_", i), strconv.Quote("nats://route:"+password+"@"+route))
	}
	var urls []string
	for i, route := range routes {
		t.Setenv("NODE_NAME", fmt.Sprint("node", i))
		t.Setenv("STORE_DIR", strconv.Quote(t.TempDir()))
		t.Setenv("CLIENT_LISTEN", `"127.0.0.1:-1"`)
		t.Setenv("ROUTE_LISTEN", strconv.Quote(route))
		options, err := server.ProcessConfigFile("nats/cluster.conf")
		if err != nil {
			t.Fatal(err)
		}
		options.NoSigs = true
		node, err := server.NewServer(options)
		if err != nil {
			t.Fatal(err)
		}
		node.Start()
		t.Cleanup(func() {
			node.Shutdown()
			node.WaitForShutdown()
		})
		clustertest.Eventually(t, "a NATS server to listen", func() error {
			if node.Addr() == nil {
				return fmt.Errorf("node %d does not", i)
			}
			return nil
		})
		urls = append(urls, node.ClientURL())
	}
	return strings.Join(urls, ",")
}

func serveGreetings(t *testing.T, url string) {
	t.Helper()
	handlers := handler.NewServer(bustest.Connect(t, url, nats.UserInfo("handler", password)), handler.Options{})
	handler.Register(handlers, "greet", func(_ context.Context, call handler.Call[string]) (string, error) {
		return "greeted " + call.Input, nil
	})
	stopped := make(chan error, 1)
	go func() { stopped <- handlers.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })
}

func mayNotWriteHistory(t *testing.T, url, user string) {
	t.Helper()
	conn := bustest.Connect(t, url, nats.UserInfo(user, password), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	for _, subject := range []string{"reckon.history.00.default.key.incarnation", "$JS.API.STREAM.PURGE.RECKON_HISTORY", "$JS.API.STREAM.INFO.ANOTHER"} {
		if err := conn.Publish(subject, nil); err != nil {
			t.Fatal(err)
		}
		if err := conn.Flush(); err != nil || !strings.Contains(fmt.Sprint(conn.LastError()), subject) {
			t.Errorf("%s was not refused %s: %v, %v", user, subject, err, conn.LastError())
		}
	}
}

func historyReplicas(t *testing.T, url string) int {
	t.Helper()
	js, err := bustest.Connect(t, url, nats.UserInfo("admin", password)).JetStream()
	if err != nil {
		t.Fatal(err)
	}
	info, err := js.StreamInfo("RECKON_HISTORY")
	if err != nil {
		t.Fatal(err)
	}
	return info.Config.Replicas
}
