// Reckon runs multi-step lifecycles for Kubernetes objects, and reads their
// histories. Run "reckon help" for its commands.
//
// This package is only flags and printing. Each command is a file, and root.go
// lists them. A command takes the flag groups that it needs, writes data to
// standard output and progress to standard error, and returns an error that
// execute turns into an exit code.
package main
