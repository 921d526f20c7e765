// Package sim runs Reckon's real bridge, worker, executor, keyed loops and
// engine against a modelled cluster, log and clock.
//
// [Prepare] turns a user's files into a [Suite], and [Suite.Run] plays seeds. A
// seed decides a script of user actions and faults, and the order in which
// every call of every process happens, so it always plays out the same.
//
// [RunScenario] plays a user's Scenario in place of a random script: once with no
// faults, and then with those that Reckon must hide. The scenario_*.go files have it.
//
// [Soak] plays seeds that generate their Workflows too, from a design, and
// [Explain] shrinks such a seed's failure to a small Workflow and story.
//
// A seed has four acts. The script plays. Faults stop, users answer what waits
// for them, and every instance must become ready. Reckon restarts, and must
// stay quiet. Everything is deleted, and nothing may remain. All the while a
// checker, with rules of its own, judges each change in the cluster.
package sim
