// Package customresource validates an object under a CRD's schema, with the API server's own code and no cluster.
package customresource
