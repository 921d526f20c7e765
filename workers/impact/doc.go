// Package impact says what a changed workflow would do to the instances in a
// cluster: which plans would run, and which objects would be created, changed
// and deleted. It writes nothing.
package impact
