// Package scenario reads and checks Scenarios: stories about one instance that say what its workflow must do.
//
// [Compile] checks every name in a Scenario against the workflows, since a step that names nothing would pass by
// checking nothing. To check a patch it follows the instance and the Workflows from step to step. The simulator
// plays the result.
package scenario
