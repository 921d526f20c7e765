// Package controllers holds the loops that need no history, because each pass
// can work out from the cluster alone what is left to do.
//
// Each is the body of a loop, for one key: synchronous, safe to repeat, and
// harmless when two workers run it at once. The worker decides when to call it.
// [Workflows] turns a Workflow into a stored revision, a CRD and a status.
// [Holds] keeps an object alive while instances use it.
package controllers
