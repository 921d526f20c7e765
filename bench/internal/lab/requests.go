package lab

import (
	"bytes"
	"context"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"k8s.io/client-go/rest"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
)

// The namespaces for instances. Writes are audited everywhere but in Unaudited, where speed is compared.
const (
	Unaudited = "default"
	Audited   = "audited"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: None, namespaces: [` + Unaudited + `]}
- {level: Metadata, users: [` + devcluster.AdminUser + `], verbs: [create, update, patch, delete, deletecollection]}
`

// AuditedWrites lists the writes that a contender has asked for since a time, refused ones included.
func (l *Lab) AuditedWrites(since time.Time) (writes []devcluster.AuditEvent, err error) {
	err = l.cluster.ReadAudit(func(event devcluster.AuditEvent) {
		if event.UserAgent != driverAgent && !event.RequestReceivedTimestamp.Before(since) {
			writes = append(writes, event)
		}
	})
	return writes, err
}

// Requests counts what the API server has answered, for anyone. Watches and its own lease are left out.
type Requests struct{ Writes, Reads float64 }

// Requests reads the API server's metrics, which costs it some time.
func (l *Lab) Requests(ctx context.Context) (Requests, error) {
	config := l.cluster.Config()
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return Requests{}, err
	}
	page, err := get(ctx, client, config.Host+"/metrics")
	if err != nil {
		return Requests{}, err
	}
	all, err := parseSeries(page, "apiserver_request_total")
	var requests Requests
	for _, series := range all {
		if resource := series.labels["resource"]; resource == "" || resource == "leases" {
			continue
		}
		switch series.labels["verb"] {
		case "GET", "LIST":
			requests.Reads += series.value
		case "POST", "PUT", "PATCH", "APPLY", "DELETE", "DELETECOLLECTION":
			requests.Writes += series.value
		}
	}
	return requests, err
}

type series struct {
	labels map[string]string
	value  float64
}

// parseSeries parses only the lines of one metric, since the API server's page is megabytes long.
func parseSeries(page []byte, name string) (all []series, err error) {
	var wanted bytes.Buffer
	for line := range bytes.Lines(page) {
		if bytes.HasPrefix(line, []byte(name)) {
			wanted.Write(line)
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&wanted)
	for _, metric := range families[name].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		all = append(all, series{labels, metric.GetUntyped().GetValue()})
	}
	return all, err
}
