// Package chaos tests an installation as it runs in production: three NATS
// servers, three workers, three agents and a control plane, each a process of its own.
//
// TestChaos breaks these parts while users change instances, and then checks the
// guarantees against the API server's audit log. Its long form is
//
//	go test ./e2e/chaos -run TestChaos -v -timeout 1h -for 30m -faults 200
//
// TestEmbeddedChaos gives a lone process a full disk, a damaged file and a second installation.
package chaos
