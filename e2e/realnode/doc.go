// Package realnode tests Reckon where containers really run. It installs the chart by the manual's commands on a
// disposable cluster with one node, and drives it with kubectl and reckon as a user would.
//
// The tests need the build tag realnode, and a kubeconfig that is named outright:
//
//	go test -tags realnode ./e2e/realnode -v -timeout 2h -parallel 4 -cluster /tmp/kind.kubeconfig
//
// docs/contributing.md says how to make such a cluster.
package realnode
