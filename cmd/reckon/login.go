package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bussecrets"
	"github.com/reckon-dev/reckon/workers/server"
)

const loginPatience = 5 * time.Second

// login finds a user's password for an embedded NATS server. The namespace may be empty.
func (f *kubeFlags) login(user bus.User, namespace string) bus.Login {
	return bus.Login{User: user, FromCluster: func(ctx context.Context, user bus.User) ([]string, error) {
		cluster, err := f.client()
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, loginPatience)
		defer cancel()
		return bussecrets.Find(ctx, cluster, cmp.Or(namespace, os.Getenv("RECKON_SYSTEM_NAMESPACE"), server.DefaultNamespace), user)
	}}
}
