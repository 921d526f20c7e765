package chaos

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

var podResource = schema.GroupVersionResource{Version: "v1", Resource: "pods"}

// postMortem says, of a failure that may never come again, whether the cluster, the bridge or a worker is the one that is stuck.
func (in *installation) postMortem() {
	if !in.t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	logs := []string{filepath.Join(in.Dir(), "kube-controller-manager.log")}
	for _, w := range in.workers {
		logs = append(logs, w.logPath)
	}
	for _, path := range logs {
		log, _ := os.ReadFile(path)
		lines := strings.Split(strings.TrimSpace(string(log)), "\n")
		in.t.Logf("%s ends:\n%s", filepath.Base(path), strings.Join(lines[max(0, len(lines)-4):], "\n"))
	}
	for stream := range in.js.ListStreams(ctx).Info() {
		if stream.Cluster == nil {
			continue
		}
		for _, peer := range stream.Cluster.Replicas {
			if !peer.Current || peer.Lag > 0 {
				in.t.Logf("%s's replica of %s is %d behind", peer.Name, stream.Config.Name, peer.Lag)
			}
		}
	}
	in.compareObservations(ctx, in.versions(ctx))
}

// versions gives each UID's resource version, and logs what is terminating.
func (in *installation) versions(ctx context.Context) map[string]string {
	cluster := map[string]string{}
	for _, resource := range []schema.GroupVersionResource{shopResource, configMapResource, secretResource, deploymentResource, jobResource, podResource} {
		list, err := in.Dynamic.Resource(resource).List(ctx, metav1.ListOptions{})
		if err != nil {
			in.t.Logf("listing %s: %v", resource.Resource, err)
			continue
		}
		for _, object := range list.Items {
			cluster[string(object.GetUID())] = object.GetResourceVersion()
			if since := object.GetDeletionTimestamp(); since != nil {
				in.t.Logf("%s/%s has been terminating since %s, held by %v", object.GetKind(), object.GetName(), since.Format(time.TimeOnly), object.GetFinalizers())
			}
		}
	}
	return cluster
}

func (in *installation) compareObservations(ctx context.Context, cluster map[string]string) {
	last := map[events.Ref]events.Observation{}
	streams, err := store.Open(ctx, in.conn, store.Options{ReadOnly: true})
	if err == nil {
		err = streams.Observations(ctx, store.Selection{}, func(o events.Observation) error {
			if o.Role == events.RoleInstance || o.Role == events.RoleChild {
				last[o.Ref()] = o
			}
			return nil
		})
	}
	if err != nil {
		in.t.Logf("reading the observations: %v", err)
	}
	for ref, o := range last {
		if o.Target == events.Local && o.Change == events.Seen && cluster[o.UID] != fmt.Sprint(o.ResourceVersion) {
			in.t.Logf("%s was last observed at %s, at version %d, and the cluster has version %q", ref, o.Time.Format(time.TimeOnly), o.ResourceVersion, cluster[o.UID])
		}
	}
}
