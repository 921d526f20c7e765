// Package address builds the URL of an HTTP request from its parts, and says where that leads.
//
// Only a Workflow's own text gives a URL its shape. Every value is escaped for the place where
// it stands, and a host that an instance may have chosen must be a Service of its namespace.
package address
