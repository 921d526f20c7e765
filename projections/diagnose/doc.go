// Package diagnose answers "why?" for a running installation. To what
// [projections.Why] reads in the histories it adds what only the cluster or
// NATS knows: a pod that cannot start, a finalizer, a worker that is not running.
package diagnose
