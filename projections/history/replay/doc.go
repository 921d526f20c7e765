// Package replay decides recorded histories again, with the revisions that they
// name or with a changed one, and reports where the decisions differ. It has no
// access to a cluster, and executes nothing.
package replay
