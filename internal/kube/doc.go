// Package kube is how the rest of Reckon sees Kubernetes: kinds, names, and objects as JSON bytes
// with their metadata parsed. It also redacts Secrets. It opens no connection, so any package may import it.
//
// [Cluster] is the seam: package kubeclient implements it over HTTP, and the simulator
// implements it with a model. Errors are apimachinery status errors, or [ErrNoKind].
package kube
