package network

import (
	"testing"

	"github.com/reckon-dev/reckon/e2e/leaktest"
)

func TestMain(m *testing.M) { leaktest.Main(m) }
