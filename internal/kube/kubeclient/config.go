package kubeclient

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// LoadConfig finds a cluster as kubectl does: in the file given, else in
// KUBECONFIG or ~/.kube/config, else from the pod that the process runs in. It
// also returns the context's namespace. Either argument may be empty.
func LoadConfig(kubeconfig, context string) (config *rest.Config, namespace string, err error) {
	loader := Loader(kubeconfig, context)
	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: pass --kubeconfig or set KUBECONFIG, or start a local one with `reckon dev`")
	}
	if err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, namespace, nil
}

// Loader reads the kubeconfig that [LoadConfig] would.
func Loader(kubeconfig, context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // Migration writes to the user's home directory.
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}
