package kube

import (
	"context"
	"crypto/rand"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// redactionSecret is the name of the Secret that holds the key of the [Redactor].
const redactionSecret = "reckon-redaction-key"

const redactionKeySize = 32

func namespaceName(name string) Name {
	return Name{Kind: Kind{Version: "v1", Kind: "Namespace"}, Name: name}
}

// Identity tells one cluster from another, whatever its address. It is the UID of kube-system.
func Identity(ctx context.Context, cluster Cluster) (string, error) {
	namespace, err := cluster.Get(ctx, namespaceName("kube-system"))
	if err != nil {
		return "", fmt.Errorf("reading the cluster's identity: %w", err)
	}
	return namespace.UID, nil
}

// Checked runs a check before each list. A check of the [Identity] keeps a bridge from
// reporting everything gone when an address comes to lead to another cluster.
type Checked struct {
	Cluster
	Check func(context.Context) error
}

// List implements [Cluster].
func (c Checked) List(ctx context.Context, query Query) (List, error) {
	if err := c.Check(ctx); err != nil {
		return List{}, err
	}
	return c.Cluster.List(ctx, query)
}

// LoadRedactor reads the key that all of an installation's processes share,
// from a Secret in a namespace. It creates the Secret and the namespace if they
// are absent; of several processes that try at once, all get the winner's key.
func LoadRedactor(ctx context.Context, cluster Cluster, namespace string) (Redactor, error) {
	name := Name{Kind: Kind{Version: "v1", Kind: "Secret"}, Namespace: namespace, Name: redactionSecret}
	secret, err := cluster.Get(ctx, name)
	if apierrors.IsNotFound(err) {
		secret, err = createRedactionSecret(ctx, cluster, name)
	}
	if apierrors.IsAlreadyExists(err) {
		secret, err = cluster.Get(ctx, name)
	}
	if err != nil {
		return Redactor{}, fmt.Errorf("loading the redaction key from Secret %s/%s: %w", namespace, name.Name, err)
	}
	key := SecretData(secret)["key"]
	if len(key) < redactionKeySize {
		return Redactor{}, fmt.Errorf("the Secret %s/%s needs %d bytes or more under \"key\"; delete it to have a new one made", namespace, name.Name, redactionKeySize)
	}
	return Redactor{Key: key}, nil
}

func createRedactionSecret(ctx context.Context, cluster Cluster, name Name) (Object, error) {
	key := make([]byte, redactionKeySize)
	_, _ = rand.Read(key) // It never fails.
	body := Encode(map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": Metadata{Name: name.Name},
		"immutable": true, "data": map[string][]byte{"key": key},
	})
	secret, err := cluster.Create(ctx, name, body, false)
	if !apierrors.IsNotFound(err) {
		return secret, err
	}
	namespace := Encode(map[string]any{"apiVersion": "v1", "kind": "Namespace", "metadata": Metadata{Name: name.Namespace}})
	if _, err := cluster.Create(ctx, namespaceName(name.Namespace), namespace, false); err != nil && !apierrors.IsAlreadyExists(err) {
		return Object{}, err
	}
	return cluster.Create(ctx, name, body, false)
}
