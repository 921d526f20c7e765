package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// StartNATS runs a JetStream cluster in this process, syncing every write. It returns once streams can be placed on all nodes.
func (l *Lab) StartNATS(ctx context.Context, nodes int) (url string, stop func(), err error) {
	var servers []*server.Server
	shutDown := func() {
		for _, node := range servers {
			node.Shutdown()
			node.WaitForShutdown()
		}
	}
	defer func() {
		if err != nil {
			shutDown()
		}
	}()
	var ports []int
	var routes, urls []string
	for len(ports) < nodes {
		address, err := freeAddress(ctx)
		if err != nil {
			return "", nil, err
		}
		if !slices.Contains(ports, address.Port) {
			ports, routes = append(ports, address.Port), append(routes, "nats://"+address.String())
		}
	}
	for i, port := range ports {
		dir, err := l.NewDir()
		if err != nil {
			return "", nil, err
		}
		node, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("node-", i), Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
			JetStream: true, StoreDir: dir, SyncAlways: true,
			Cluster: server.ClusterOpts{Name: "bench", Host: "127.0.0.1", Port: port}, Routes: server.RoutesFromStr(strings.Join(routes, ",")),
		})
		if err != nil {
			return "", nil, err
		}
		servers = append(servers, node)
		node.Start()
		if !node.ReadyForConnections(Patience) {
			return "", nil, fmt.Errorf("the NATS server %s did not start", node.Name())
		}
		urls = append(urls, node.ClientURL())
	}
	err = Until(ctx, "the NATS cluster", func() error {
		if slices.ContainsFunc(servers, func(node *server.Server) bool { return len(node.JetStreamClusterPeers()) == nodes }) {
			return nil
		}
		return errors.New("it has no leader that knows every node")
	})
	return strings.Join(urls, ","), shutDown, err
}
