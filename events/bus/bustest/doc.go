// Package bustest starts real NATS servers on loopback for tests, and stops them when the test ends.
package bustest
