// Package workers connects the pure engine to clusters and to the log.
//
// # A look
//
// An observation, a timer or another worker's append only queues a look at a name.
// A look (look.go) reconciles one incarnation, in rounds of these phases:
//
//   - loading finds the newest history, instance and Workflow;
//   - deciding turns each difference between the world and the history into a fact, and asks the engine;
//   - recording takes any new holds, then appends the facts and decisions as one guarded record;
//   - acting writes the finalizer and the checkpoint, then tries the commands, whose results are the next round's facts;
//   - reporting writes the status and sweeps, once nothing is left to decide.
//
// So nothing depends on an observation arriving, and two workers on one bucket are harmless.
// A round that finds itself relying on something out of date names the phase to resume at.
//
// # Reading and writing
//
// The files gather_*.go are the methods of a gatherer. It has the worker's cache (cache.go) and
// only ports that read (ports.go), so it cannot write. [Previewer] uses one with no worker.
// The files write_*.go are the methods of a look, which adds the ports that write.
// What a fact means is for the engine to say.
//
// # Around the looks
//
// The cache has the world (observe.go), the Workflows (definitions.go), the folded histories
// (incarnations.go, loaded by takeover.go), the used objects (queries.go) and the holds
// (holds_index.go). The queue (queue.go) gives out tasks, fairly among namespaces (shares.go).
// A name at rest is held compressed (pack.go), with the evidence (settle.go) by which a resync (resync.go) skips it.
//
// Only [Worker.Run] starts goroutines. Everything else is synchronous over the ports in [Config],
// so that a simulator can interleave it at each call: [Worker.TakeOver] and [Worker.Observe]
// feed a worker, [Worker.Next] gives a task, and [Worker.Do] carries one out.
package workers
