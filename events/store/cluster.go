package store

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"
)

// Bind ties the histories to a cluster, at the first call. For any other cluster
// it returns [ErrUnsuitable]: every instance would seem gone there, and be torn down.
func (s *Store) Bind(ctx context.Context, cluster string) error {
	for subject := s.subject("cluster"); ; {
		bound, err := s.history.get(ctx, getRequest{Last: subject})
		switch {
		case err != nil:
			return fmt.Errorf("reading which cluster the histories belong to: %w", err)
		case bound != nil && string(bound.Data) != cluster:
			return unsuitablef("stream %s belongs to another cluster (its kube-system namespace has UID %s, this one's %s): "+
				"check the kubeconfig, or give this cluster its own prefix or data directory", s.history.name, bound.Data, cluster)
		case bound != nil:
			return nil
		}
		_, err = s.history.publish(ctx, &nats.Msg{Subject: subject, Header: guard(0), Data: []byte(cluster)})
		if !hasCode(err, codeWrongSequence) {
			return err
		}
	}
}

// BoundCluster returns the cluster that [Store.Bind] tied the histories to, or "" if there is none yet.
func (s *Store) BoundCluster(ctx context.Context) (string, error) {
	bound, err := s.history.get(ctx, getRequest{Last: s.subject("cluster")})
	if err != nil {
		return "", fmt.Errorf("reading which cluster the histories belong to: %w", err)
	}
	if bound == nil {
		return "", nil
	}
	return string(bound.Data), nil
}
