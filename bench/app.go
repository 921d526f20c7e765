package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
)

const (
	// mostApps leaves room in the local cluster's range of 65,534 Service addresses.
	mostApps = 60_000

	appWrites = "API writes a life, with 10 by others"
)

var (
	app         = lab.Kind{Group: trio.Group, Name: "App"}
	appChildren = []lab.Kind{lab.ConfigMap, {Name: "Secret"}, {Name: "Service"}, lab.Deployment}
)

// appWorkflow has the same four manifests as the operator, in the same order.
func appWorkflow() string {
	return workflowHead(app, "{value: string}") + `
  - id: settings
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "${self.metadata.name}"}
      data: {VERSION: "${self.spec.value}", LOG_LEVEL: info}
  - id: token
    after: [settings]
    template:
      apiVersion: v1
      kind: Secret
      metadata: {name: "${self.metadata.name}"}
      stringData: {TOKEN: "${self.metadata.name}-token"}
  - id: service
    after: [token]
    template:
      apiVersion: v1
      kind: Service
      metadata: {name: "${self.metadata.name}"}
      spec:
        selector: {app: "${self.metadata.name}"}
        ports: [{name: http, port: 80, targetPort: http}]
  - id: server
    after: [service]
    template:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: "${self.metadata.name}"}
      spec:
        replicas: 2
        selector: {matchLabels: {app: "${self.metadata.name}"}}
        template:
          metadata: {labels: {app: "${self.metadata.name}"}}
          spec:
            containers:
            - name: app
              image: "example.com/app:${self.spec.value}"
              ports: [{name: http, containerPort: 8080}]
              envFrom:
              - configMapRef: {name: "${self.metadata.name}"}
              - secretRef: {name: "${self.metadata.name}"}
              readinessProbe: {httpGet: {path: /ready, port: http}}
              resources: {requests: {cpu: 100m, memory: 128Mi}}
`
}

func (b *bench) appContest(ctx context.Context) error {
	return b.WithDeploymentStandIn(ctx, lab.Unaudited, func(ctx context.Context, standIn *lab.DeploymentStandIn) error {
		c := &contest{
			bench: b, contenders: []string{byReckon, byOperator, byControl},
			kind: app, workflow: appWorkflow(), burst: b.apps, writesRow: appWrites,
			life: func(driver *lab.Driver, count int) []phase { return appLife(driver, count, standIn) },
		}
		c.throughput.Measure = "app"
		c.throughput.Notef("An App is a ConfigMap, a Secret, a Service and a Deployment, made in that order and deleted in reverse. Its upgrade changes the ConfigMap and the image.")
		c.throughput.Notef("The driver stands in for the Deployment controller, with two writes of the status for each rollout. There are no ReplicaSets, pods or endpoints.")
		c.throughput.Notef("Others' writes: the driver's 3, the stand-in's 4, the API server's 2 for the Service's address, and the garbage collector's 1 for the Deployment's foreground deletion.")
		var targets []ratioTarget
		for _, row := range []string{readyRate, upgradedRate, deletedRate} {
			targets = append(targets, ratioTarget{section: &c.throughput, row: row, relation: report.Unbounded})
		}
		return c.run(ctx, targets)
	})
}

func appLife(driver *lab.Driver, count int, standIn *lab.DeploymentStandIn) []phase {
	rollingOut := func(act action) action {
		return func(ctx context.Context, names ...string) (time.Duration, error) {
			before := standIn.Rollouts()
			took, err := act(ctx, names...)
			if ended := standIn.Rollouts() - before; err == nil && ended != count {
				return 0, fmt.Errorf("%d Apps are Ready after %d rollouts", count, ended)
			}
			return took, err
		}
	}
	upgrade := func(ctx context.Context, names ...string) (time.Duration, error) {
		return driver.Edit(ctx, "second", names...)
	}
	eachKind := func(want int) func(context.Context) error {
		return func(ctx context.Context) (err error) {
			for _, kind := range appChildren {
				err = errors.Join(err, driver.ExpectChildren(ctx, kind, want+builtIn(kind)))
			}
			return err
		}
	}
	return []phase{
		{readyRate, rollingOut(driver.Create), eachKind(count)},
		{upgradedRate, rollingOut(upgrade), eachKind(count)},
		{deletedRate, driver.Delete, eachKind(0)},
	}
}

// builtIn counts what the namespace "default" has from the start: the Service "kubernetes".
func builtIn(kind lab.Kind) int {
	if kind.Name == "Service" {
		return 1
	}
	return 0
}
