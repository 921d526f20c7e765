// Package rbac works out the Kubernetes permissions that a workflow needs.
package rbac
