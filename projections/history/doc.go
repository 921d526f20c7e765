// Package history writes and reads exports: histories, with the workflow
// revisions that they name, as one file of JSON Lines.
//
// A file is an Export line, then Revision and Record lines, then an End line
// that counts them, so that a file cut at a line's end is noticed too.
package history
