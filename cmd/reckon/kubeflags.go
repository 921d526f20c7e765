package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/bus/bussecrets"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

// kubeFlags choose a cluster and a namespace, as in kubectl.
type kubeFlags struct {
	kubeconfig, context, namespace string
	allNamespaces                  bool
}

// addKubeFlags adds --kubeconfig and --context.
func addKubeFlags(cmd *cobra.Command) *kubeFlags {
	f := &kubeFlags{}
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file` ($KUBECONFIG)")
	cmd.Flags().StringVar(&f.context, "context", "", "`name` of the kubeconfig context")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("context", f.completeContext))
	return f
}

// withNamespace adds -n.
func (f *kubeFlags) withNamespace(cmd *cobra.Command) *kubeFlags {
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", "", "`name` of the namespace, if not the context's")
	completeFlag(cmd, "namespace")
	return f
}

// withAllNamespaces adds -n and -A.
func (f *kubeFlags) withAllNamespaces(cmd *cobra.Command) *kubeFlags {
	cmd.Flags().BoolVarP(&f.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	return f.withNamespace(cmd)
}

// config returns the chosen cluster's configuration, without contacting it.
func (f *kubeFlags) config() (*rest.Config, error) {
	config, _, err := kubeclient.LoadConfig(f.kubeconfig, f.context)
	if err != nil {
		return nil, err
	}
	config.UserAgent = "reckon/" + currentBuild().Version
	return config, nil
}

// chosenNamespace is empty for -A, else that of -n or the context. With no
// kubeconfig at all it is "default", since histories are read from NATS alone.
func (f *kubeFlags) chosenNamespace() (string, error) {
	switch {
	case f.allNamespaces:
		return "", nil
	case f.namespace != "":
		return f.namespace, nil
	}
	namespace, _, err := kubeclient.Loader(f.kubeconfig, f.context).Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "default", nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return namespace, nil
}

func (f *kubeFlags) completeContext(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, err := kubeclient.Loader(f.kubeconfig, f.context).RawConfig()
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// client makes no request.
func (f *kubeFlags) client() (*kubeclient.Client, error) {
	config, err := f.config()
	if err != nil {
		return nil, err
	}
	return kubeclient.New(config)
}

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
		if namespace != "" {
			return bussecrets.Find(ctx, cluster, namespace, user)
		}
		return bussecrets.Find(ctx, cluster, systemNamespace(ctx, cluster), user)
	}}
}
