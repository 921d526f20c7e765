package workers

import "github.com/reckon-dev/reckon/internal/kube/kubeclient"

// The real client must be a dryRunner, or a worker would silently do without.
var _ dryRunner = (*kubeclient.Client)(nil)
