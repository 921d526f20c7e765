// Package engine decides what happens to one incarnation. It has no I/O, clock,
// goroutine or randomness, so the same state and facts always give the same record.
//
// A [State] is the fold of a history: see [Fold]. To extend a history, a worker
// calls [Begin], tells the [Turn] what it has learned, and calls [Turn.Decide].
// The engine changes its state only by folding the events that it emits, so a
// worker's state and a reader's never differ.
//
// Decisions depend on how things are now, never on having seen a transition. Each turn goes through the same passes, listed
// in Turn.decide: requests, Job outcomes, schedules, the active run, repair, drift and health.
//
// The files are grouped by prefix. fold_*.go apply events to the state. verb_*.go decide what each verb does, through the
// tables in verbs.go, and source_*.go give a resource's objects. applier*.go bring those objects about, and release_*.go
// do for a chart what Helm would. health*.go judge
// them, data*.go guard what they hold, and checkpoint*.go survive the loss of a history.
package engine
