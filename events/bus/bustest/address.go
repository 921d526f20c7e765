package bustest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"
)

// FreeAddress is on loopback, and below the ports that outgoing connections and
// the control plane take, so it stays free until a server listens and across a restart.
// No other test gets it, in any process, until this one ends.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(8000))
		// The UDP port of the same number is the reservation.
		reservation, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = reservation.Close() })
		if listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

func freePort(t testing.TB) int {
	t.Helper()
	return int(netip.MustParseAddrPort(FreeAddress(t)).Port())
}
