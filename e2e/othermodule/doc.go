// Package othermodule tests that the Go which the user docs show works from outside Reckon's module.
package othermodule
