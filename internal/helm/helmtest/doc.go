// Package helmtest gives tests charts, and real repositories on loopback that the helm command has filled.
// A test skips if a program that it needs is not on the PATH.
package helmtest
