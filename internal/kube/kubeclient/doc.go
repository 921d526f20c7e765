// Package kubeclient is the one place that talks to a Kubernetes API server.
// Its [Client] implements [kube.Cluster] over HTTP.
package kubeclient
