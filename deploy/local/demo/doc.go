// Package demo takes the web app example through its life on a local control
// plane, with faults, and checks each stage against the cluster and the histories.
package demo
