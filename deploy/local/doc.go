// Package local is Reckon's surroundings on one machine: a control plane, a
// NATS server, and the files that are kept applied to them. It neither reads
// nor writes the user's kubeconfig.
package local
