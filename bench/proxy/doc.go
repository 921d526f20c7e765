// Command proxy stands for the network between a contender and the API server.
//
// It passes TCP connections on, in order and with no limit on bandwidth, and holds
// all that the server sends for a fixed time. To hold one direction for a whole round trip
// slows every request, and every path from a write to its watch event, as holding each
// for half would, and it needs half the timers. SIGUSR1 breaks every connection.
package main
