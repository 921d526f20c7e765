// Package schemas finds the schemas that workflows are checked against: those of Kubernetes' own kinds, which need
// no cluster, those in a CRD, and those that a cluster publishes.
package schemas
