// Command operator is what Reckon is measured against: a controller-runtime
// operator for the Trio or the App workload, tuned as its author would tune it.
//
// It has typed objects, a cache, no client rate limit and 16 workers, and it
// filters out the echoes of its own writes. A Trio's life costs it nine writes, and an
// App's, with one upgrade, fourteen. It makes no reads. It corrects drift, but keeps no history.
package main
