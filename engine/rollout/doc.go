// Package rollout decides which of a Workflow's instances may take its newest
// revision. Like the engine it has no I/O, clock, goroutine or randomness.
//
// A [State] is the [Fold] of a Workflow's rollout history. Every worker adds to
// that history: it calls [Begin], tells the [Turn] how its own instances are
// doing, and calls [Turn.Decide]. A decision takes effect once the state's
// checkpoint is in the Workflow's status. [Summarize] says where things stand.
//
// A turn costs in proportion to the fleet, so workers gather reports and take few turns.
package rollout
