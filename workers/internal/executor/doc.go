// Package executor carries out commands on a cluster, and keeps no state.
//
// The fence lives on the object: a child's stamp names its incarnation and the
// last command that changed it. [Executor.Execute] reads the stamp before it
// writes and writes under preconditions, so a command that is repeated, late,
// or aimed at someone else's object changes nothing. When all goes well a
// command costs one write and no read.
//
// [Fingerprint] and [NoteDrift] describe drift, and [Executor.Judge] gives the
// built-in opinion of an object's readiness.
//
// A Secret's values are resolved here and go nowhere but to the API server, or to the server of an HTTP request.
package executor
