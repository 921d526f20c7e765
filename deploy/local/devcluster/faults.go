package devcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// A Snapshot is a copy of etcd's data. It lies in the cluster's directory.
type Snapshot struct{ dir string }

// StopAPIServer kills the API server, and with it the controllers and the stand-in.
func (c *Cluster) StopAPIServer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopAPIServer()
}

// StartAPIServer undoes [Cluster.StopAPIServer], at the same address. If the
// server is running it is restarted.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	return c.exclusively(func() error { return c.restartAPIServer(ctx) })
}

// PauseAPIServer freezes the API server, whose connections stay open and
// silent, until resume is called.
func (c *Cluster) PauseAPIServer() (resume func(), err error) {
	err = c.exclusively(func() error {
		server := c.apiServer
		resume = func() { _ = server.Signal(syscall.SIGCONT) } // it may have been killed since
		return server.Signal(syscall.SIGSTOP)
	})
	return resume, err
}

// RestartControllers restarts the controller manager. Its garbage collector
// looks for new kinds every 30 seconds and at start, so this is the quick way to
// make it see a new CRD.
func (c *Cluster) RestartControllers(ctx context.Context) error {
	return c.exclusively(func() error {
		c.controllers.Kill()
		return c.startControllers(ctx)
	})
}

// ExpireWatches ends every watch, and has a watch from any resourceVersion seen
// so far answered with 410 Gone. It restarts the API server, whose watch cache
// then begins after one more write.
func (c *Cluster) ExpireWatches(ctx context.Context) error {
	return c.exclusively(func() error {
		client, err := dynamic.NewForConfig(c.Config())
		if err != nil {
			return err
		}
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"%swatches-expired":"%d"}}}`, annotationPrefix, time.Now().UnixNano())
		namespaces := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
		if _, err := namespaces.Patch(ctx, metav1.NamespaceSystem, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
		return c.restartAPIServer(ctx)
	})
}

// Snapshot copies etcd's data, with every write acknowledged so far. Requests
// wait meanwhile, and no connection is broken.
func (c *Cluster) Snapshot() (Snapshot, error) {
	var snapshot Snapshot
	err := c.exclusively(func() (err error) {
		if snapshot.dir, err = os.MkdirTemp(c.dir, "snapshot-"); err != nil {
			return err
		}
		// A frozen etcd's files are what a crash would leave, and it recovers from that.
		if err := c.etcd.Signal(syscall.SIGSTOP); err != nil {
			return err
		}
		err = os.CopyFS(snapshot.dir, os.DirFS(c.path("etcd")))
		return errors.Join(err, c.etcd.Signal(syscall.SIGCONT))
	})
	return snapshot, err
}

// Restore restarts the cluster on a snapshot's data. As after a restore with no
// revision bump, resourceVersions go back and are used again.
func (c *Cluster) Restore(ctx context.Context, snapshot Snapshot) error {
	return c.exclusively(func() error {
		if _, err := os.Stat(snapshot.dir); err != nil {
			return fmt.Errorf("find the snapshot: %w", err)
		}
		c.stopAPIServer()
		c.etcd.Kill()
		if err := os.RemoveAll(c.path("etcd")); err != nil {
			return err
		}
		if err := os.CopyFS(c.path("etcd"), os.DirFS(snapshot.dir)); err != nil {
			return err
		}
		if err := c.startEtcd(ctx); err != nil {
			return err
		}
		return c.restartAPIServer(ctx)
	})
}

func (c *Cluster) restartAPIServer(ctx context.Context) error {
	c.stopAPIServer()
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}
	return c.startClients(ctx)
}

func (c *Cluster) exclusively(change func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.release == nil {
		return errStopped
	}
	return change()
}
