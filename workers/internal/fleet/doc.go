// Package fleet joins a hub to remote clusters.
//
// An [Agent] runs beside each remote cluster and only dials out to NATS. It
// runs a bridge, and a [Responder] that carries out what the hub asks. It keeps
// no state, so any number may serve one target.
//
// On the hub, a [Remote] is a worker's executor for one target, and a [Hub]
// turns the agents' heartbeats into each Target's status and tells them what to watch.
//
// A Remote reaches a Responder through a [Link]. Both are synchronous, so a
// simulator can join them with a plain call.
package fleet
