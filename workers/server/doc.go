// Package server wires the parts into a running Reckon: the store, the bridge, a
// worker and its share of the work. [Server.Run] is all that `reckon serve` does
// once it has its connections.
package server
