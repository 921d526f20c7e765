package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events/bus/bussecrets"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/server"
)

const nameAServer = "pass --nats or set NATS_URL"

var errNoNATS = errors.New("no NATS server is configured, and none was found in a cluster: " + nameAServer)

// systemNamespace is where Reckon is installed: as the user says, or else its Lease, or else by default.
func systemNamespace(ctx context.Context, cluster kube.Cluster) string {
	if given := os.Getenv("RECKON_SYSTEM_NAMESPACE"); given != "" {
		return given
	}
	lease, _ := cluster.Get(ctx, kubenames.InstallationLease) // Not everyone may read it.
	return cmp.Or(lease.Annotations[kubenames.AnnotationSystemNamespace], server.DefaultNamespace)
}

// readInPod calls read with flags that lead to the cluster's embedded server, and says what to do if that fails. The cluster may be nil.
func (f natsFlags) readInPod(ctx context.Context, cluster *kubeclient.Client,
	read func(*natsFlags, context.Context) (*store.Store, func(), error),
) (streams *store.Store, disconnect func(), err error) {
	if cluster == nil {
		return nil, nil, errNoNATS
	}
	finding, cancel := context.WithTimeout(ctx, loginPatience)
	defer cancel()
	namespace := systemNamespace(finding, cluster)
	pod, err := bussecrets.FindPod(finding, cluster, namespace)
	switch {
	case apierrors.IsForbidden(err):
		return nil, nil, needsReaderRole("read the Secret reckon-nats-reader", namespace)
	case apierrors.IsNotFound(err), errors.Is(err, bussecrets.ErrNoPod):
		return nil, nil, errNoNATS
	case err != nil:
		return nil, nil, fmt.Errorf("looking for the server in the cluster: %w", err)
	}
	f.bus.Tunnel, f.installed = pod.Tunnel(cluster), pod.Prefix
	if !f.prefixGiven() && f.store.Prefix != "" {
		f.store.Prefix = pod.Prefix
	}
	streams, disconnect, err = read(&f, ctx)
	switch {
	case apierrors.IsForbidden(err):
		err = needsReaderRole("create pods/portforward on "+pod.Name, pod.Namespace)
	case apierrors.IsNotFound(err):
		err = fmt.Errorf("the server's pod %s/%s does not exist; if it is not being replaced, and NATS is now external, %s", pod.Namespace, pod.Name, nameAServer)
	case err != nil:
		err = fmt.Errorf("the server in pod %s/%s cannot be read: %w", pod.Namespace, pod.Name, err)
	}
	return streams, disconnect, err
}

func needsReaderRole(right, namespace string) error {
	return fmt.Errorf("you may not %s in namespace %s. Ask for the chart's Role reckon-reader there, or for an external server %s", right, namespace, nameAServer)
}
