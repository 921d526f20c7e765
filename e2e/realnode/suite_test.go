//go:build realnode

package realnode

import (
	"flag"
	"testing"
)

var clusterFlag = flag.String("cluster", "", "the absolute `path` of the kubeconfig of a disposable cluster with one node")

// Any part can be run alone with -run. Reckon then stays installed, as it does after a failure, and the next run uses it.
func TestRealNode(t *testing.T) {
	in := install(t, *clusterFlag)
	t.Run("webapp", in.part(testWebApp))
	t.Run("on-call", in.part(testOnCall))
	t.Run("pods", in.part(testPods))
	t.Run("postgres", in.part(testPostgres))
	t.Run("chart", in.part(testChart))
	t.Run("full-volume", in.part(testFullBackupsVolume))
	t.Run("etcd", in.part(testEtcd))
	if !t.Failed() {
		t.Run("uninstall", in.part(testUninstall))
	}
}
