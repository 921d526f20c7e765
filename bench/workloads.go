package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/reckon-dev/reckon/bench/internal/lab"
)

const trioChildren = 3

var (
	trio = lab.Kind{Group: "bench.reckon.dev", Name: "Trio"}
	// bystander is a Trio under another name, so that part of a population can be upgraded.
	bystander = lab.Kind{Group: trio.Group, Name: "Bystander"}
	fan       = lab.Kind{Group: trio.Group, Name: "Fan"}
)

func operatorKind(kind lab.Kind) lab.Kind {
	return lab.Kind{Group: "operator." + kind.Group, Name: kind.Name}
}

func workflowHead(kind lab.Kind, spec string) string {
	return fmt.Sprintf(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: %s}
spec:
  defines: {group: %s, version: v1, kind: %s, spec: %s}
  resources:
`, strings.ToLower(kind.Name), kind.Group, kind.Name, spec)
}

func trioWorkflow(kind lab.Kind, suffix string) string {
	return workflowHead(kind, "{value: string}") + trioResources(suffix)
}

// trioResources are three ConfigMaps, made one after another. Each holds the instance's value and then the suffix.
func trioResources(suffix string) string {
	var manifest, after string
	for i := range trioChildren {
		id := fmt.Sprint("child", i)
		manifest += fmt.Sprintf(`
  - id: %s
    after: [%s]
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "${self.metadata.name}-%d"}
      data: {value: "${self.spec.value}%s"}
`, id, after, i, suffix)
		after = id
	}
	return manifest
}

// fanWorkflow makes a ConfigMap for each item.
func fanWorkflow() string {
	return workflowHead(fan, `{value: string, items: "[]string"}`) + `
  - id: children
    forEach: ${self.spec.items}
    template:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: "${self.metadata.name}-${item}"}
      data: {value: "${self.spec.value}"}
`
}

// driveWorkflow needs a running Reckon.
func (b *bench) driveWorkflow(ctx context.Context, kind lab.Kind, manifest, namespace string) (*lab.Driver, error) {
	if _, err := b.DefineByWorkflow(ctx, kind, manifest); err != nil {
		return nil, err
	}
	return b.Drive(ctx, kind, namespace)
}

// driveWarmTrios gives a driver of Trios, some of which have already been through their lives.
func (b *bench) driveWarmTrios(ctx context.Context) (*lab.Driver, error) {
	driver, err := b.driveWorkflow(ctx, trio, trioWorkflow(trio, ""), lab.Unaudited)
	if err != nil {
		return nil, err
	}
	if err := driver.WarmUp(ctx, warmInstances); err != nil {
		driver.Close()
		return nil, err
	}
	return driver, nil
}
