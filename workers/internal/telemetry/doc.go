// Package telemetry tells operators what a running Reckon is doing: health
// endpoints, Prometheus metrics, OpenTelemetry traces, and logs that name their trace.
package telemetry
