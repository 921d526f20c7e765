// Package recorder runs a bridge by itself, into a stream that keeps every
// version of every object for a time.
//
// That retention belongs to the whole stream, and workers read all of it, so a
// recorder never shares a prefix with an installation.
package recorder
