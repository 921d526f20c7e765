// Package projections holds the pure folds that workers and the command line share.
//
// [World] folds observations into the newest known copy of each object.
// [StandingOf] is the one judgement of how an instance stands. [StatusOf] gives it
// as conditions, with the active plan and summary. Both need only the fold of a
// history, so they work offline and evaluate no expression.
package projections
