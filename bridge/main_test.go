package bridge_test

import (
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/e2e/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m, clustertest.StopShared) }
