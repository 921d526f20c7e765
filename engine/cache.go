package engine

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

// Cache keeps what one turn of an incarnation worked out for the next, so that a change to one object does not render all
// the others again. It changes no decision, whichever turns it has seen. The zero value is empty.
type Cache struct {
	// renders has the most recently used last.
	renders []*renderCache
	// toCheck holds the entries that need a drift check, as of the inventory that was last scanned.
	scanned, toCheck Inventory
}

// maxRenderCaches covers a run and the time outside it, on the old inputs and the new.
const maxRenderCaches = 4

// Use gives the turn a cache, which no other turn may use at the same time.
func (t *Turn) Use(cache *Cache) { t.cache = cache }

// needingDriftCheck lists the entries that drift correction has to look at.
func (c *Cache) needingDriftCheck(objects Inventory) []*Entry {
	if c == nil {
		return objects.where((*Entry).needsDriftCheck)
	}
	for before, after := range objects.Since(c.scanned) {
		if after != nil && after.needsDriftCheck() {
			c.toCheck.put(after)
		} else if before != nil {
			c.toCheck.remove(before.Object)
		}
	}
	c.scanned = objects
	return c.toCheck.Sorted()
}

// renderCache holds what is rendered from one key.
type renderCache struct {
	renderKey
	// kept means that it is in a [Cache], and so outlasts the turn.
	kept bool

	self    any
	targets map[string]events.Target
	names   []string
	// before holds each resource's predecessors.
	before     map[string][]string
	renderings map[valueKey]*cachedRendering
	copies     map[string]targetCount
	appliers   []*applierCache
}

// renderKey is all that resources read, other than their target and one another.
type renderKey struct {
	// Items point at their revision's resources, so one that has been loaded again needs its own.
	revision               *workflow.Revision
	inputs                 *events.Inputs
	clusterScoped, missing []string

	// These count only if some resource reads them.
	readsRun, readsPrevious, readsOutputs bool
	run                                   runIdentity
	previous                              *events.Inputs
	outputs                               map[string]json.RawMessage
}

type runIdentity struct {
	number     int
	plan, args string
}

func identify(run *Run) runIdentity {
	if run == nil {
		return runIdentity{}
	}
	return runIdentity{run.Number, run.Plan, string(run.Args)}
}

func renderKeyOf(r *renderer) renderKey {
	k := renderKey{
		revision: r.revision, inputs: r.inputs, clusterScoped: r.state.ClusterScoped, missing: r.state.MissingKinds,
		run: identify(r.run), previous: r.state.Succeeded, outputs: maps.Clone(r.state.Outputs),
	}
	for _, resource := range r.revision.Resources {
		for _, template := range [...]*expr.Template{resource.Template, resource.When, resource.ForEach, resource.ReadyWhen, resource.FailWhen} {
			for _, name := range template.Mentions() {
				k.readsRun, k.readsPrevious, k.readsOutputs = k.readsRun || name == "run", k.readsPrevious || name == "previous", k.readsOutputs || name == "outputs"
			}
		}
	}
	return k
}

func (k *renderKey) fits(r *renderer) bool {
	return k.revision == r.revision && k.inputs == r.inputs &&
		slices.Equal(k.clusterScoped, r.state.ClusterScoped) && slices.Equal(k.missing, r.state.MissingKinds) &&
		(!k.readsRun || k.run == identify(r.run)) && (!k.readsPrevious || k.previous == r.state.Succeeded) &&
		(!k.readsOutputs || maps.EqualFunc(k.outputs, r.state.Outputs, sameJSON))
}

func sameJSON(a, b json.RawMessage) bool { return bytes.Equal(a, b) }

func (c *Cache) renderCacheFor(r *renderer) *renderCache {
	if c == nil {
		return &renderCache{}
	}
	var found *renderCache
	if i := slices.IndexFunc(c.renders, func(cached *renderCache) bool { return cached.fits(r) }); i >= 0 {
		found = c.renders[i]
		c.renders = slices.Delete(c.renders, i, i+1)
	} else {
		found = &renderCache{renderKey: renderKeyOf(r), kept: true}
		c.renders = slices.Delete(c.renders, 0, max(0, len(c.renders)+1-maxRenderCaches))
	}
	c.renders = append(c.renders, found)
	return found
}

// cachedRendering is a rendering, and the live values that it could read.
type cachedRendering struct {
	rendering
	read []json.RawMessage
}

// renderCached renders a resource, unless it has already been rendered from the same live values.
func (r *renderer) renderCached(resource *workflow.Resource, target string) rendering {
	if !r.renders.kept || resource.Chart != nil || target == events.Local && slices.ContainsFunc(resource.Refers, r.isRemote) {
		return r.renderAfresh(resource, target)
	}
	key := valueKey{resource.ID, target}
	read, complete := r.liveReads(resource, target)
	if known := r.renders.renderings[key]; known != nil && complete && slices.EqualFunc(known.read, read, sameJSON) {
		return known.rendering
	}
	result := r.renderAfresh(resource, target)
	if complete && result.progress.done() {
		put(&r.renders.renderings, key, &cachedRendering{result, read})
	}
	return result
}

// liveReads lists the live values that a resource can read. After each resource's values
// comes a marker: null if it is left out, and otherwise empty.
func (r *renderer) liveReads(resource *workflow.Resource, target string) (read []json.RawMessage, complete bool) {
	for _, id := range resource.Refers {
		other := r.render(r.revision.Resource(id), target)
		if !other.progress.done() {
			return nil, false
		}
		for _, item := range other.items {
			entry := r.state.Objects.Get(item.ref)
			if entry == nil || entry.Live == nil || entry.Live.Values == nil {
				return nil, false
			}
			read = append(read, entry.Live.Values)
		}
		var marker json.RawMessage
		if other.leftOut {
			marker = json.RawMessage("null")
		}
		read = append(read, marker)
	}
	return read, true
}
