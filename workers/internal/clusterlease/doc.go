// Package clusterlease keeps a second installation off a cluster.
//
// One Lease names the installation that manages the cluster. Its holder is an
// id that the installation's workers share: a worker that hears another answer
// for that id on its own NATS account holds the Lease too.
//
// The Lease is not renewed on a timer, so an installation at rest writes
// nothing. A process that wants it writes a challenge on it, and the holder
// answers by renewing. With no answer the challenger takes over. A holder
// changes the cluster only shortly after it has seen the Lease unchallenged,
// so one that was paused finds out before it does.
package clusterlease
