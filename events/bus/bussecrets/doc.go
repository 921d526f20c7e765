// Package bussecrets keeps the embedded NATS server's passwords in Secrets, one for each user,
// so that Kubernetes RBAC says who may connect and the passwords outlast the data directory.
// The reader's also names the server's pod, to which [Pod.Tunnel] leads.
package bussecrets
