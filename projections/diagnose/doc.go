// Package diagnose answers "why?" for a running installation. To what
// [projections.Why] reads in the histories it adds what only the cluster or
// NATS knows: a pod that cannot start, a finalizer, a worker that is not running.
// An agent does the same for a target, by [Child]. Without a history it starts from the instance's status.
package diagnose
