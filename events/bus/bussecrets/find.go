package bussecrets

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/internal/kube"
)

var secretKind = kube.Kind{Version: "v1", Kind: "Secret"}

func nameOf(namespace string, user bus.User) kube.Name {
	return kube.Name{Kind: secretKind, Namespace: namespace, Name: "reckon-nats-" + string(user)}
}

func passwordIn(secret kube.Object) string {
	var fields struct {
		Data map[string][]byte `json:"data"`
	}
	_ = json.Unmarshal(secret.Raw, &fields) // No password is the answer then.
	return string(fields.Data["password"])
}

// mostCandidates bounds the logins that a command tries.
const mostCandidates = 8

// Find gives a user's password from a namespace. If that has none, it gives
// those in any other, since Reckon may have been installed elsewhere.
func Find(ctx context.Context, cluster kube.Cluster, namespace string, user bus.User) ([]string, error) {
	name := nameOf(namespace, user)
	secret, err := cluster.Get(ctx, name)
	if err == nil {
		return []string{passwordIn(secret)}, nil
	}
	var passwords []string
	if apierrors.IsNotFound(err) {
		// Few may list Secrets everywhere, so the error worth showing is the first.
		list, _ := cluster.List(ctx, kube.Query{Kind: secretKind, LabelSelector: label, FieldSelector: "metadata.name=" + name.Name})
		for _, secret := range list.Items[:min(len(list.Items), mostCandidates)] {
			passwords = append(passwords, passwordIn(secret))
		}
	}
	if len(passwords) == 0 {
		return nil, fmt.Errorf("reading Secret %s/%s: %w (set RECKON_SYSTEM_NAMESPACE if Reckon is in another namespace)", namespace, name.Name, err)
	}
	return passwords, nil
}
