// Package packed holds bytes in little memory, for documents that are many, alike and seldom read.
package packed
