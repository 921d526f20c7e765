package controllers

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// FinalizerFor is the finalizer that a workflow puts on its instances. Several
// workflows may attach to one object, so each of those has its own.
func FinalizerFor(revision *workflow.Revision) string {
	return instanceFinalizer(revision.Name, revision.Attached)
}

func instanceFinalizer(workflowName string, attached bool) string {
	// Kubernetes allows 63 characters after the slash.
	const longestName, hashBytes = 63 - len("teardown-"), 8
	switch {
	case !attached:
		return events.TeardownFinalizer
	case len(workflowName) <= longestName:
		return events.TeardownFinalizer + "-" + workflowName
	}
	// No name has an underscore, so a shortened one cannot equal a whole one.
	sum := sha256.Sum256([]byte(workflowName))
	return fmt.Sprintf("%s-%s_%x", events.TeardownFinalizer, workflowName[:longestName-2*hashBytes-1], sum[:hashBytes])
}

// Sources lists the watches of the local cluster that a revision needs, each
// once, beginning with that of its instances.
func Sources(revision *workflow.Revision) []events.Source {
	var sources []events.Source
	add := func(role events.Role, kind kube.Kind) {
		source := kubenames.LocalSource(role, kind)
		if !slices.ContainsFunc(sources, func(s events.Source) bool { return s.Watch == source.Watch }) {
			sources = append(sources, source)
		}
	}
	add(events.RoleInstance, revision.Kind)
	needs := revision.Needs()
	for _, kind := range needs.Children {
		add(events.RoleChild, kind)
	}
	if needs.LocalSecrets {
		add(events.RoleReference, kube.Kind{Version: "v1", Kind: "Secret"})
	}
	for _, kind := range needs.Used {
		add(events.RoleReference, kind)
	}
	if len(needs.Held) > 0 {
		// The worker of a held object must hear when a user goes, in whichever bucket.
		add(events.RoleReference, revision.Kind)
	}
	return sources
}
