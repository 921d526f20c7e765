// Package shell quotes text for a POSIX shell, so that a command which Reckon prints can be pasted.
package shell
