// Package network carries the HTTP requests of steps and notices to their servers.
//
// A Service that an instance may control is never looked up in DNS, and its endpoints are never read, since
// either can be made to lead anywhere. The request goes to a pod that the Service selects.
package network
