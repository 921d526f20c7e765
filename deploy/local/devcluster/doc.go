// Package devcluster runs a real Kubernetes control plane on loopback, for
// the local commands and for tests.
//
// [Fetch] puts etcd, kube-apiserver, kube-controller-manager and kubectl in the
// user's cache, once. [Start] runs them and returns a [Cluster], which can also
// stop its API server, expire every watch, and snapshot and restore etcd.
//
// No container runs. A [StandIn] plays the scheduler, the kubelet and a volume
// provisioner, and a [Behavior] says what it does with a pod.
//
// Every program is started by [StartProcess], so none outlives its parent.
package devcluster
