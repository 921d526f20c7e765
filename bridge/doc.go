// Package bridge turns Kubernetes watches into observations on a log.
//
// A [Bridge] runs one list-then-watch loop for each [events.Source]. Each loop drives
// a [Tracker], which holds all of the logic and is synchronous, so that a
// simulator can drive it too.
//
// A tracker resumes from a stored cursor, and never trusts a watch to have
// told it everything. After every interruption, and on a slow period, it
// compares the cluster with the log's last observation of each object and
// publishes the differences. If the cluster has gone back in time, as after
// an etcd restore, it publishes everything again in a new epoch.
//
// The watch goes on during a comparison. The driver makes each slow [Read]
// beside it, but only the tracker publishes, so no version overwrites a later one.
//
// Two bridges may run one watch. Each notices the other's cursor, they settle
// on the higher epoch, and a comparison repairs what the slower one overwrote.
package bridge
