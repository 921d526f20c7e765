package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/events"
)

// process has the metrics of workers and agents alike: the Go runtime's, and a bridge's.
type process struct {
	*prometheus.Registry

	comparisons, watchFailures *prometheus.CounterVec
	lag                        *prometheus.HistogramVec
}

var failingGauge = prometheus.NewDesc("reckon_failing_watches", "Watches that are failing, less those that wait for a kind.", nil, nil)

func newProcess(version string) process {
	p := process{Registry: prometheus.NewRegistry()}
	p.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	promauto.With(p).NewGauge(prometheus.GaugeOpts{Name: "reckon_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version}}).Set(1)
	p.lag = p.histogram("reckon_bridge_lag_seconds", "Time from reading a change to JetStream's storing it.", prometheus.ExponentialBuckets(0.001, 4, 9), "role", "kind")
	p.comparisons = p.counter("reckon_bridge_comparisons_total", "Lists that were compared with the observations.", "role", "kind", "cause")
	p.watchFailures = p.counter("reckon_bridge_failures_total", "Errors after which a watch was opened again.", "role", "kind")
	return p
}

func (p process) counter(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(p).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func (p process) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return promauto.With(p).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

// BridgeHooks keep the bridge's metrics.
func (p process) BridgeHooks() bridge.Hooks {
	return bridge.Hooks{
		Published: func(watch events.Watch, lag time.Duration) {
			p.lag.WithLabelValues(string(watch.Role), kindOf(watch)).Observe(lag.Seconds())
		},
		Compared: func(watch events.Watch, cause bridge.Cause, _ int) {
			p.comparisons.WithLabelValues(string(watch.Role), kindOf(watch), string(cause)).Inc()
		},
		Failed: func(watch events.Watch, _ error) {
			p.watchFailures.WithLabelValues(string(watch.Role), kindOf(watch)).Inc()
		},
	}
}

func kindOf(watch events.Watch) string {
	return schema.GroupKind{Group: watch.Group, Kind: watch.Kind}.String()
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
