// Package kubenames turns the identities in [events] into those of the Kubernetes API, and names Reckon's own kinds.
// It stands apart so that a program which only reads events need not import Kubernetes.
package kubenames
