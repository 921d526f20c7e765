// Package inspect finds instances, tells how they stand and makes requests of
// them, from a cluster, from the histories in NATS, or from both.
//
// An [Installation] is what a command can reach. [Installation.Find] turns
// what a user typed into one incarnation, and [Installation.Histories] into all
// that have had the name. A [Report] says how one stands: in full from its
// history, and in brief from its status.
//
// A Workflow is found, reported on, waited for and asked in the same ways: see [Installation.FindWorkflow].
package inspect
