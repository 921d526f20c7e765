// Package servertest runs Reckon for a test, on a real control plane and a real NATS server.
//
// [Shared] joins the test binary's one installation, and suits parallel tests
// that break nothing. [Isolated] gives a test its own, whose servers it starts
// and stops and whose API requests pass through a proxy. When a test ends, the
// histories that it made are decided again and must come out the same.
package servertest
