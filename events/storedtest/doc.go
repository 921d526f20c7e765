// Package storedtest checks the Go types whose JSON is stored.
package storedtest
