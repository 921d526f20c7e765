// Package model stands in for a Kubernetes cluster and for JetStream, in memory.
//
// Nothing here blocks, starts a goroutine or draws a random number. A [Cluster]
// answers requests at once, and offers what its controllers would do next as
// [Chore] values, so that a scheduler decides when each happens. A [Log] does
// the same for the store. One contract suite runs against these models and
// against the real servers.
//
// The models leave out what Reckon's guarantees do not depend on: validation
// beyond names and a few immutable fields, access control, conversion between
// API versions, the merging of lists outside metadata, and a workload's pods.
package model
