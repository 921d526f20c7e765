// Package clustertest gives tests a real control plane, and ways to make it
// misbehave.
//
// Most tests take [Shared] and work in a [Cluster.Namespace] of their own. A
// test that stops the API server, restores etcd or needs its own flags takes
// [Isolated]. Neither needs a TestMain.
//
// A [Proxy] stands between the code under test and the API server. It records
// requests, and holds, fails or loses those that a [Match] picks.
//
// [Eventually] waits for a condition.
package clustertest
