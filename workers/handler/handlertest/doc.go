// Package handlertest calls a handler's function as Reckon would, for its tests.
//
// [Do] and [Undo] serve the function on a NATS server in the test's own process, which opens no port.
// So the input and the result pass through JSON, the limits on their size hold, and an error
// or a panic becomes the [Outcome] that the step would have.
//
// Nothing is kept between calls. To test that a function is idempotent, call it twice with one key.
package handlertest
