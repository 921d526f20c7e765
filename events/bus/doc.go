// Package bus gives a process its NATS connection: to external servers by
// [Connect], or to a server of its own by [Embed].
package bus
