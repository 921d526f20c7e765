package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/fields"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// objectsPerRequest is about how many objects of a page cost as much as a request for one.
const objectsPerRequest = 16

// page is a part of a list.
type page struct {
	// token asked for this page, and is empty for the first. next is empty after the last.
	token, next string
	version     uint64
	// isWhole means that the observations have their objects, and not only their metadata's digest.
	isWhole bool
	// seen is in the order in which the objects last changed.
	seen []events.Observation
}

// list touches nothing of the tracker that changes.
func (t *Tracker) list(ctx context.Context, query kube.Query, whole bool) (page, error) {
	query.MetadataOnly = query.MetadataOnly || !whole
	list, err := t.config.Cluster.List(ctx, query)
	if err != nil {
		return page{}, fmt.Errorf("listing: %w", err)
	}
	if list.ResourceVersion == 0 {
		return page{}, fmt.Errorf("%s cannot be watched: its lists have no numeric resource version", t.source.Kind)
	}
	p := page{token: query.Continue, next: list.Continue, version: list.ResourceVersion, isWhole: whole, seen: make([]events.Observation, 0, len(list.Items))}
	for _, object := range list.Items {
		seen, routed := observe(t.source, object)
		if !routed {
			continue
		}
		if !whole {
			seen.Digest = digestOfMetadata(object)
		} else if seen, err = t.config.withObject(seen, object); err != nil {
			return page{}, err
		}
		p.seen = append(p.seen, seen)
	}
	slices.SortFunc(p.seen, func(a, b events.Observation) int { return cmp.Compare(a.ResourceVersion, b.ResourceVersion) })
	return p, nil
}

func (c *comparison) readPage(token string, whole bool) {
	// A CRD's new defaults change its objects but not their versions, and end its watches.
	whole = whole || c.source.Role == events.RoleInstance && c.cause != Periodic && c.cause != Displaced
	query := queryOf(c.source)
	query.Limit, query.Continue = c.config.PageSize, token
	var p page
	var listErr error
	c.then(func(ctx context.Context) error {
		p, listErr = c.list(ctx, query, whole)
		return nil
	}, func(ctx context.Context) error {
		if token == "" && errors.Is(listErr, kube.ErrNoKind) {
			c.absence, c.version = listErr, 0
			c.log.note(c.log.epoch, c.position)
			return c.endList(ctx)
		}
		if rest := kube.ContinueAfter(listErr); rest != "" {
			// Starting again would never end, if every list takes this long.
			c.isCompacted = true
			c.readPage(rest, whole)
			return nil
		}
		if listErr != nil {
			return listErr
		}
		return c.takePage(ctx, p)
	})
}

func (c *comparison) takePage(ctx context.Context, p page) error {
	if p.token == "" && p.version < c.log.newest {
		return c.beginEpoch(ctx, fmt.Sprintf("the cluster went back from resource version %d to %d", c.log.newest, p.version))
	}
	if reason := c.whyNewEpoch(p.seen); reason != "" {
		return c.beginEpoch(ctx, reason)
	}
	var lacking []objectName
	for _, seen := range p.seen {
		if !c.log.has(seen) {
			lacking = append(lacking, nameOf(seen))
		}
	}
	lacksMany := len(lacking) > 1 && len(lacking)*objectsPerRequest > len(p.seen)
	if lacksMany && !p.isWhole {
		c.readPage(p.token, true)
		return nil
	}
	if p.token == "" {
		c.version = p.version
	}
	if c.position == 0 {
		c.position, c.gap = c.version, true
	}
	for _, seen := range p.seen {
		c.takeObject(seen)
	}
	goOn := func(ctx context.Context) error {
		if p.next == "" {
			return c.endList(ctx)
		}
		c.readPage(p.next, lacksMany)
		return nil
	}
	if p.isWhole || len(lacking) == 0 {
		return goOn(ctx)
	}
	// One that has gone since the list is left to the watch.
	c.fetch(lacking, func(ctx context.Context, _ []page) error { return goOn(ctx) })
	return nil
}

// whyNewEpoch says why listed objects cannot be published in the log's epoch, or nothing if they can.
func (c *comparison) whyNewEpoch(listed []events.Observation) string {
	for _, seen := range listed {
		if reason := c.log.contradiction(seen); reason != "" {
			return seen.Ref().String() + " " + reason
		}
		// Two bridges that want different API versions would outbid each other's epochs for ever.
		if c.cause != Displaced && c.log.isAltered(seen) {
			return seen.Ref().String() + " has other content at the same version"
		}
	}
	return ""
}

// takeObject brings the log up to a listed object, as far as it can if that has no body.
func (c *comparison) takeObject(seen events.Observation) {
	if c.log.hasOvertaken(seen) {
		return
	}
	name := nameOf(seen)
	c.queueReplaced(seen)
	if seen.Object != nil && !c.log.has(seen) {
		c.queueDifference(seen)
	}
	for i, e := range c.log.objects[name] {
		c.log.objects[name][i].isListed = e.shows(seen)
	}
}

func (c *comparison) queueDifference(observation events.Observation) {
	observation.Gap = true
	c.queue(observation)
	c.differences++
}

// fetch reads a few objects as they are now, and gives goOn the answer for each name.
// It lists each by name, since a bridge needs no permission to get.
func (c *comparison) fetch(names []objectName, goOn func(context.Context, []page) error) {
	answers := make([]page, len(names))
	c.then(func(ctx context.Context) (err error) {
		for i, name := range names {
			query := queryOf(c.source)
			query.Namespace, query.FieldSelector = name.namespace, fields.OneTermEqualSelector("metadata.name", name.name).String()
			answers[i], err = c.list(ctx, query, true)
			if err != nil {
				return err
			}
		}
		return nil
	}, func(ctx context.Context) error {
		var found []events.Observation
		for _, answer := range answers {
			found = append(found, answer.seen...)
		}
		if reason := c.whyNewEpoch(found); reason != "" {
			return c.beginEpoch(ctx, reason)
		}
		for _, seen := range found {
			c.takeObject(seen)
		}
		return goOn(ctx, answers)
	})
}
