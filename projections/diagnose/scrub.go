package diagnose

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/events/scrub"
	"github.com/reckon-dev/reckon/internal/kube"
)

// scrubber returns what cleans all text that comes from a pod, with the reader's own permissions.
func (p *probe) scrubber(ctx context.Context, pod kube.Object) func(string) string {
	var fields corev1.Pod
	if json.Unmarshal(pod.Raw, &fields) != nil {
		return func(string) string { return kube.WithheldMessage }
	}
	if p.secrets.reads == nil {
		p.secrets = secretCache{p.cluster, map[kube.Name]secretRead{}}
	}
	scrubber := scrub.For(p.secrets, &fields)
	return func(text string) string { return scrubber.Text(ctx, text) }
}

// secretCache reads each Secret once, however many pods are given it.
type secretCache struct {
	kube.Cluster
	reads map[kube.Name]secretRead
}

type secretRead struct {
	secret kube.Object
	err    error
}

func (c secretCache) Get(ctx context.Context, name kube.Name) (kube.Object, error) {
	read, known := c.reads[name]
	if !known {
		read.secret, read.err = c.Cluster.Get(ctx, name)
		c.reads[name] = read
	}
	return read.secret, read.err
}
