// Package history reads histories, from NATS or from an export, and writes exports.
//
// A [Reader] is made by [FromStore] or [FromFile], and answers alike for both. It gives each
// [History] with its records and the state that they fold to. A [Replayer] decides them again.
//
// An export is one file of JSON Lines: an Export line, then Revision and Record lines, then
// an End line that counts them, so that a file cut at a line's end is noticed too.
package history
