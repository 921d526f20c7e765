// Soak plays a range of the simulator's generated seeds, goes on past failures, and lists them by kind.
// With -explain it shrinks one seed's failure to a small Workflow and story. It exits 1 if a seed fails.
//
//	go run ./workers/sim/soak -seeds 200000
//	go run ./workers/sim/soak -explain 4711
package main
