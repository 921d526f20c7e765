package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// detail is how much a listing has of its objects. Most comparisons publish
// nothing, and holding every object would double the memory that Reckon needs.
type detail int

const (
	outlines detail = iota
	// missingObjects has the objects that the log lacks.
	missingObjects
	allObjects
)

// listing is what the cluster says about a source.
type listing struct {
	version uint64
	// objects are in the order in which they last changed.
	objects []*listed
	// unserved is the error that said that the cluster lacks the kind.
	unserved error
}

type listed struct {
	seen events.Observation
	// altered means that the log has other content at the same version.
	altered bool
}

// listEnough lists again, in more detail, for as long as there is more to publish than it has.
func (t *Tracker) listEnough(ctx context.Context, log *recorded) (listing, error) {
	have := outlines
	switch {
	case log.epoch == 0:
		have = allObjects
	case t.cause == Expired || queryOf(t.source).MetadataOnly:
		have = missingObjects
	case t.source.Role == events.RoleInstance && (t.cause == Started || t.cause == Interrupted):
		// A CRD's new defaults change its objects but not their versions, and end its watches.
		have = missingObjects
	}
	for {
		cluster, err := t.list(ctx, log, have)
		switch {
		case err != nil || cluster.unserved != nil || have == allObjects:
			return cluster, err
		case t.whyNewEpoch(log, cluster) != "":
			have = allObjects
		case have == outlines && slices.ContainsFunc(cluster.objects, log.lacks):
			have = missingObjects
		default:
			return cluster, nil
		}
	}
}

func (t *Tracker) list(ctx context.Context, log *recorded, wanted detail) (listing, error) {
	var result listing
	var unreadable error
	query := queryOf(t.source)
	query.MetadataOnly = query.MetadataOnly || wanted == outlines
	query.Each = func(object kube.Object) {
		seen, routed := observe(t.source, object)
		if !routed {
			return
		}
		last, inLog := log.has(seen)
		item := &listed{seen: seen}
		result.objects = append(result.objects, item)
		if wanted == outlines {
			item.altered = inLog && last.outline != outlineOf(object.Raw)
			return
		}
		raw, err := t.publishable(object)
		unreadable = cmp.Or(unreadable, err)
		item.altered = inLog && last.digest != sha256.Sum256(raw)
		if !inLog || wanted == allObjects {
			item.seen.Object = raw
		}
	}
	list, err := t.config.Cluster.List(ctx, query)
	switch {
	case errors.Is(err, kube.ErrNoKind):
		return listing{unserved: err}, nil
	case err != nil:
		return listing{}, fmt.Errorf("listing: %w", err)
	case list.ResourceVersion == 0:
		return listing{}, fmt.Errorf("%s cannot be watched: its lists have no numeric resource version", t.source.Kind)
	}
	result.version = list.ResourceVersion
	slices.SortStableFunc(result.objects, func(a, b *listed) int { return cmp.Compare(a.seen.ResourceVersion, b.seen.ResourceVersion) })
	return result, unreadable
}

func (r *recorded) lacks(object *listed) bool {
	_, inLog := r.has(object.seen)
	return !inLog
}

func (l listing) byName() map[objectName]*events.Observation {
	present := make(map[objectName]*events.Observation, len(l.objects))
	for _, object := range l.objects {
		present[objectName{object.seen.Namespace, object.seen.Name}] = &object.seen
	}
	return present
}
