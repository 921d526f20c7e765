package fleet_test

import (
	"testing"

	"github.com/reckon-dev/reckon/e2e/leaktest"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestMain(m *testing.M) { leaktest.Main(m, servertest.StopShared) }
