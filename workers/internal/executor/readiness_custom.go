package executor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// trustSchema is how long a CRD is taken to stay as it was read.
const trustSchema = time.Minute

func (k groupKind) mayBeCustom() bool { return kube.MayBeCustom(k.group) }

// lacksConditions is true of a custom object that has no conditions.
func lacksConditions(ref events.Ref, object map[string]any) bool {
	return kindOf(ref).mayBeCustom() && len(kube.ListAt(object, "status", "conditions")) == 0
}

// conditionKinds remembers which custom kinds declare status.conditions. The zero value is empty.
type conditionKinds struct {
	mu    sync.Mutex
	known map[kube.Kind]conditionKind
}

type conditionKind struct {
	declares bool
	read     time.Time
}

// judgeCustom waits for an object whose CRD promises conditions, until its controller has written some.
func (e *Executor) judgeCustom(ctx context.Context, ref events.Ref, object map[string]any, own bool) (events.Verdict, error) {
	verdict := judgeConditions(object, own)
	if !verdict.Ready || !lacksConditions(ref, object) || e.Cluster == nil {
		return verdict, nil
	}
	_, version, _ := strings.Cut(kube.TextAt(object, "apiVersion"), "/")
	declares, err := e.declaresConditions(ctx, kube.Kind{Group: ref.Group, Version: version, Kind: ref.Kind})
	if err != nil {
		return events.Verdict{}, fmt.Errorf("reading its CRD: %w", err)
	}
	if declares {
		return events.Verdict{Message: "its controller has not yet written any conditions; if it never does, give the resource a readyWhen"}, nil
	}
	return verdict, nil
}

func (e *Executor) declaresConditions(ctx context.Context, kind kube.Kind) (bool, error) {
	cache := &e.conditionKinds
	cache.mu.Lock()
	known, found := cache.known[kind]
	cache.mu.Unlock()
	if found && time.Since(known.read) < trustSchema {
		return known.declares, nil
	}
	schema, err := e.schemaOf(ctx, kind)
	if err != nil {
		return false, err
	}
	known = conditionKind{declares: kube.ValueAt(schema, "properties", "status", "properties", "conditions") != nil, read: time.Now()}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if cache.known == nil {
		cache.known = map[kube.Kind]conditionKind{}
	}
	cache.known[kind] = known
	return known.declares, nil
}

// schemaPublisher is a cluster that serves OpenAPI. Any account may read that, but it lags a new CRD.
type schemaPublisher interface {
	Schema(ctx context.Context, kind kube.Kind) (map[string]any, error)
}

// schemaOf gives nil for a kind that no CRD defines.
func (e *Executor) schemaOf(ctx context.Context, kind kube.Kind) (map[string]any, error) {
	resource, err := e.Cluster.Resolve(ctx, kind)
	var crd kube.Object
	if err == nil {
		crd, err = e.Cluster.Get(ctx, kube.Name{Kind: kube.Kind{Group: crdKind.group, Version: "v1", Kind: crdKind.kind}, Name: resource.Plural + "." + kind.Group})
	}
	if publisher, ok := e.Cluster.(schemaPublisher); ok && apierrors.IsForbidden(err) {
		schema, err := publisher.Schema(ctx, resource.Kind)
		if errors.Is(err, kube.ErrNoKind) {
			return nil, errors.New("it may not be read, and the API server has not published its schema; grant get on customresourcedefinitions")
		}
		return schema, err
	}
	if kube.Absent(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	fields, err := crd.Fields()
	for _, version := range kube.ListAt(fields, "spec", "versions") {
		if kube.TextAt(version, "name") == resource.Version {
			return kube.MapAt(version, "schema", "openAPIV3Schema"), nil
		}
	}
	return nil, err
}

// Kinds that have no Ready condition commonly say by these that an object is well, or that it is not.
var (
	goodConditions = []string{"Accepted", "Available", "Established", "Healthy", "Programmed", "Reconciled", "Succeeded", "Synced"}
	badConditions  = []string{"Degraded", "Failed", "NotReady"}
)

// judgeOtherConditions judges an object that has no Ready condition.
func judgeOtherConditions(object map[string]any) events.Verdict {
	generation, _ := numberAt(object, "metadata", "generation")
	for _, name := range goodConditions {
		found := kube.Condition(object, name)
		observed, dated := numberAt(found, "observedGeneration")
		switch {
		case found != nil && !isTrue(found):
			return events.Verdict{Message: describeCondition(found)}
		case dated && observed < generation:
			return events.Verdict{Reconciling: true, Message: "its condition " + name + " is from before the latest change"}
		}
	}
	for _, name := range badConditions {
		if found := kube.Condition(object, name); isTrue(found) {
			return events.Verdict{Message: describeCondition(found)}
		}
	}
	return events.Verdict{Ready: true}
}
