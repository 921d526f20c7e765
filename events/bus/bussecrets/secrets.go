package bussecrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
)

// label marks the Secrets, so that they can be found and deleted together.
const label = "reckon.dev/nats-credentials"

// Publisher writes a server's passwords to a namespace.
type Publisher struct {
	Cluster     kube.Cluster
	Namespace   string
	Credentials *bus.Credentials
	// Pod is the one in Namespace that runs the server, if any does. Prefix is the installation's.
	Pod, Prefix string
	Logger      *slog.Logger
}

// Run publishes the passwords, and then one for the agent of each Target, until ctx ends. A failure is logged and tried again.
func (p Publisher) Run(ctx context.Context) {
	p.retry(ctx, p.publishUsers)
	p.retry(ctx, p.followTargets)
}

// RunWithoutAgents is [Publisher.Run] for a server that no agent will use.
func (p Publisher) RunWithoutAgents(ctx context.Context) { p.retry(ctx, p.publishUsers) }

func (p Publisher) retry(ctx context.Context, work func(context.Context) error) {
	pause := backoff.NewExponentialBackOff(backoff.WithMaxInterval(time.Minute), backoff.WithMaxElapsedTime(0))
	// It fails only once the context has ended.
	_ = backoff.RetryNotify(func() error { return work(ctx) }, backoff.WithContext(pause, ctx), func(err error, next time.Duration) {
		p.Logger.WarnContext(ctx, "the credentials for NATS are not all published; will try again", "error", err, "in", next.Round(time.Millisecond))
	})
}

// publishUsers takes the admin's password from the cluster if it has one, so
// that handlers and agents keep theirs when the data directory is lost.
func (p Publisher) publishUsers(ctx context.Context) error {
	name := nameOf(p.Namespace, bus.Admin)
	admin, err := p.Cluster.Get(ctx, name)
	if err == nil {
		err = p.Credentials.Adopt(passwordIn(admin))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("taking the password from Secret %s/%s: %w", name.Namespace, name.Name, err)
	}
	for _, user := range bus.Users() {
		if err := p.publish(ctx, user); err != nil {
			return err
		}
	}
	return nil
}

// publish writes nothing if it can see that the Secret is right. The chart lets Reckon only create an agent's.
func (p Publisher) publish(ctx context.Context, user bus.User) error {
	name := nameOf(p.Namespace, user)
	data := map[string]string{"user": string(user), "password": p.Credentials.Password(user)}
	if user == bus.Reader {
		data[keyPod], data[keyPrefix] = p.podURL(), cmp.Or(p.Prefix, store.DefaultPrefix)
	}
	body := kube.Encode(map[string]any{
		"apiVersion": "v1", "kind": "Secret",
		"metadata":   kube.Metadata{Name: name.Name, Labels: map[string]string{label: "true"}},
		"stringData": data,
	})
	secret, err := p.Cluster.Get(ctx, name)
	switch {
	case err == nil && !holds(secret, data):
		_, err = p.Cluster.Patch(ctx, name, kube.Patch{Merge: true, Body: body})
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		_, err = p.Cluster.Create(ctx, name, body, false)
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("writing Secret %s/%s: %w", name.Namespace, name.Name, err)
	}
	return nil
}

func holds(secret kube.Object, data map[string]string) bool {
	stored := kube.SecretData(secret)
	for key, value := range data {
		if string(stored[key]) != value {
			return false
		}
	}
	return true
}

// followTargets returns only with an error.
func (p Publisher) followTargets(ctx context.Context) error {
	query, published := kube.Query{Kind: kubenames.TargetKind, MetadataOnly: true}, map[string]bool{}
	publish := func(target kube.Object) error {
		user := bus.Agent(target.Name)
		if published[target.UID] || target.Terminating() {
			return nil
		}
		published[target.UID] = true
		if len(nameOf(p.Namespace, user).Name) > validation.DNS1123SubdomainMaxLength {
			p.Logger.WarnContext(ctx, "the Target's name is too long for a Secret with its agent's password", "target", target.Name)
			return nil
		}
		return p.publish(ctx, user)
	}
	for {
		list, err := p.Cluster.List(ctx, query)
		if err != nil {
			return fmt.Errorf("listing Targets: %w", err)
		}
		for _, target := range list.Items {
			if err := publish(target); err != nil {
				return err
			}
		}
		err = kube.WatchEach(ctx, p.Cluster, query, list.ResourceVersion, func(event kube.Event) error { return publish(event.Object) })
		if !errors.Is(err, io.EOF) && !apierrors.IsResourceExpired(err) {
			return fmt.Errorf("watching Targets: %w", err)
		}
	}
}

var secretKind = kube.Kind{Version: "v1", Kind: "Secret"}

func nameOf(namespace string, user bus.User) kube.Name {
	return kube.Name{Kind: secretKind, Namespace: namespace, Name: "reckon-nats-" + string(user)}
}

func passwordIn(secret kube.Object) string { return string(kube.SecretData(secret)["password"]) }

// mostCandidates bounds the logins that a command tries.
const mostCandidates = 8

// Find gives a user's password from a namespace. If that has none, it gives
// those in any other, since Reckon may have been installed elsewhere.
func Find(ctx context.Context, cluster kube.Cluster, namespace string, user bus.User) ([]string, error) {
	secrets, err := findSecrets(ctx, cluster, namespace, user)
	var passwords []string
	for _, secret := range secrets {
		passwords = append(passwords, passwordIn(secret))
	}
	return passwords, err
}

func findSecrets(ctx context.Context, cluster kube.Cluster, namespace string, user bus.User) ([]kube.Object, error) {
	name := nameOf(namespace, user)
	secret, err := cluster.Get(ctx, name)
	if err == nil {
		return []kube.Object{secret}, nil
	}
	if apierrors.IsNotFound(err) {
		// Few may list Secrets everywhere, so the error worth showing is the first.
		list, _ := cluster.List(ctx, kube.Query{Kind: secretKind, LabelSelector: label, FieldSelector: "metadata.name=" + name.Name})
		if len(list.Items) > 0 {
			return list.Items[:min(len(list.Items), mostCandidates)], nil
		}
	}
	return nil, fmt.Errorf("reading Secret %s/%s: %w (set RECKON_SYSTEM_NAMESPACE if Reckon is in another namespace)", namespace, name.Name, err)
}
