// Package scrub takes Secrets' values out of text that comes from a pod.
//
// Whatever a container says, or a kubelet says of it, goes through a [Scrubber]
// before it is recorded or shown. If the pod's Secrets cannot be read, the text is withheld.
package scrub
