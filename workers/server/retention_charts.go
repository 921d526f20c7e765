package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// collectCharts removes what only charts need, given the histories that are kept.
func (c *collector) collectCharts(ctx context.Context, histories []*store.Outline) error {
	live := slices.DeleteFunc(slices.Clone(histories), func(history *store.Outline) bool { return history.Ended })
	revisions, err := c.store.Revisions(ctx)
	if err == nil {
		err = c.store.DeleteChartKinds(ctx, func(revision string) bool { return !slices.Contains(revisions, revision) })
	}
	return errors.Join(err, c.collectArchives(ctx, live), c.collectRenders(ctx, live))
}

// collectArchives deletes those that no live history has named at two collections in a row. A replay needs none.
func (c *collector) collectArchives(ctx context.Context, live []*store.Outline) error {
	stored, err := c.store.Charts(ctx)
	if err != nil {
		return err
	}
	var problems []error
	unused := map[string]bool{}
	for _, digest := range stored {
		unused[digest] = !slices.ContainsFunc(live, func(history *store.Outline) bool { return history.NeedsChart(digest) })
		if unused[digest] && c.unusedCharts[digest] {
			problems = append(problems, c.store.DeleteChart(ctx, digest))
			delete(unused, digest)
		}
	}
	c.unusedCharts = unused
	return errors.Join(problems...)
}

// collectRenders deletes the hub's saved renders that no teardown will: their instance has gone, and its history has ended or is lost.
func (c *collector) collectRenders(ctx context.Context, live []*store.Outline) error {
	secrets := kube.Kind{Version: "v1", Kind: "Secret"}
	list, err := c.sameCluster().List(ctx, kube.Query{Kind: secrets, Namespace: c.config.Namespace, LabelSelector: executor.LabelRenderOf, MetadataOnly: true})
	if err != nil && !apierrors.IsForbidden(err) { // without that permission none has been saved
		return fmt.Errorf("listing the saved renders: %w", err)
	}
	isLive := map[string]bool{}
	for _, history := range live {
		isLive[history.ID.Incarnation] = true
	}
	var problems []error
	for _, secret := range list.Items {
		var instance events.Instance
		isAgents := !executor.IsRenderOfHub(secret.Metadata)
		if isAgents || isLive[secret.Labels[executor.LabelRenderOf]] || json.Unmarshal([]byte(secret.Annotations[executor.AnnotationRenderOf]), &instance) != nil {
			continue
		}
		if err := c.collectRender(ctx, secret, instance); err != nil && !kube.Absent(err) {
			problems = append(problems, fmt.Errorf("collecting Secret/%s: %w", secret.Name, err))
		}
	}
	return errors.Join(problems...)
}

func (c *collector) collectRender(ctx context.Context, secret kube.Object, instance events.Instance) error {
	object, err := c.cluster.Get(ctx, kubenames.Of(instance.Ref, instance.Version))
	worker := c.worker.Load()
	if err != nil && !kube.Absent(err) || worker == nil {
		return err
	}
	ref := events.Ref{Target: events.Local, Kind: "Secret", Namespace: secret.Namespace, Name: secret.Name}
	seen := events.StraySeen{Ownership: events.Ownership{Object: ref, UID: secret.UID}, RenderOf: &instance, InstanceGone: object.UID != instance.UID}
	fate, err := worker.JudgeRender(ctx, seen)
	if err == nil && fate == events.FateDeleted {
		_, err = c.cluster.Delete(ctx, kubenames.Of(ref, "v1"), kube.Deletion{UID: secret.UID})
	}
	return err
}
