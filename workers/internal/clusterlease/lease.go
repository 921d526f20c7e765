package clusterlease

import (
	"context"
	"encoding/json"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Name locates the Lease.
var Name = kubenames.InstallationLease

const (
	annotationProcess   = "reckon.dev/process"
	annotationLocation  = "reckon.dev/location"
	annotationStreams   = "reckon.dev/streams"
	annotationChallenge = "reckon.dev/challenge"

	// createOnly is the resource version under which an apply creates an object, and changes none.
	createOnly = "1"
)

// lease is what the Lease says.
type lease struct {
	version string
	// holder is empty if the Lease is free.
	holder  string
	renewed *metav1.MicroTime
	// process is the one that last renewed it, and location where that keeps its histories.
	process, location string
	// namespace is that process's own.
	namespace string
	// streams is the identity of the holder's streams, and challenge that of a challenger's.
	streams, challenge string
}

func read(ctx context.Context, cluster kube.Cluster) (lease, error) {
	object, err := cluster.Get(ctx, Name)
	if apierrors.IsNotFound(err) {
		return lease{version: createOnly}, nil
	}
	if err != nil {
		return lease{}, fmt.Errorf("reading the Lease %s/%s: %w", Name.Namespace, Name.Name, err)
	}
	var stored coordinationv1.Lease
	if err := json.Unmarshal(object.Raw, &stored); err != nil {
		return lease{}, err
	}
	found := lease{
		version: stored.ResourceVersion, renewed: stored.Spec.RenewTime,
		process: stored.Annotations[annotationProcess], location: stored.Annotations[annotationLocation],
		streams: stored.Annotations[annotationStreams], challenge: stored.Annotations[annotationChallenge],
		namespace: stored.Annotations[kubenames.AnnotationSystemNamespace],
	}
	if stored.Spec.HolderIdentity != nil {
		found.holder = *stored.Spec.HolderIdentity
	}
	return found, nil
}

// write fails with a conflict unless the Lease is still at the version that was read.
func (l lease) write(ctx context.Context, cluster kube.Cluster) error {
	body := kube.Encode(coordinationv1.Lease{
		TypeMeta: metav1.TypeMeta{APIVersion: Name.APIVersion(), Kind: Name.Kind.Kind},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Name.Namespace, Name: Name.Name, ResourceVersion: l.version,
			Annotations: map[string]string{
				annotationProcess: l.process, annotationLocation: l.location, annotationStreams: l.streams, annotationChallenge: l.challenge,
				kubenames.AnnotationSystemNamespace: l.namespace,
			},
		},
		Spec: coordinationv1.LeaseSpec{HolderIdentity: &l.holder, RenewTime: l.renewed},
	})
	if _, err := cluster.Apply(ctx, Name, body); err != nil {
		return fmt.Errorf("writing the Lease %s/%s: %w", Name.Namespace, Name.Name, err)
	}
	return nil
}

// lostRace reports whether a write failed only because another came first.
func lostRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
