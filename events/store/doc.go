// Package store keeps Reckon's data in two JetStream streams.
//
// HISTORY is the source of truth. [Store.Append] adds a record to one
// incarnation's log, guarded by that log's last sequence; [Store.Read],
// [Store.Scan] and [Store.Follow] read it back. Workflow revisions live there
// too, so that one backup of one stream is consistent.
//
// OBSERVATIONS can be rebuilt from the clusters. It holds the last few
// observations of each object ([Store.Publish], [Store.FollowObservations])
// and the cursor of each watch.
//
// A large record or observation is stored in compressed pieces, which later ones
// share, and any other body too large for one message as a blob. Both are in the
// same stream, and callers never see the difference. Leases are plain NATS
// messages and are never stored.
//
// Every method is safe for concurrent use and rides out a reconnect or an
// election, for up to [Options.Patience]. The Follow methods try for as long as
// their context lasts, and then return its error. Once a method has returned
// [ErrReplaced], drop whatever was read from the store and open it again.
package store
