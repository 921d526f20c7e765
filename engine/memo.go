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

// Memo keeps what one of an incarnation's turns worked out for the next, so that
// news of one object does not render all the others again. It changes no
// decision, whichever turns it has seen. The zero value is empty.
type Memo struct {
	// pages has the most recently used last.
	pages []*page
	// strayed holds the entries of sifted that are astray.
	sifted, strayed Inventory
}

// memoPages covers a run and the time outside it, on the old inputs and the new.
const memoPages = 4

// Use gives the turn a memo, which no other turn may use at the same time.
func (t *Turn) Use(memo *Memo) { t.memo = memo }

// astray lists an inventory's entries that are.
func (m *Memo) astray(objects Inventory) []*Entry {
	if m == nil {
		return objects.where((*Entry).astray)
	}
	for before, after := range objects.Since(m.sifted) {
		if after != nil && after.astray() {
			m.strayed.put(after)
		} else if before != nil {
			m.strayed.remove(before.Object)
		}
	}
	m.sifted = objects
	return m.strayed.Sorted()
}

// page holds what follows from one setting.
type page struct {
	setting
	// kept means that it is in a memo.
	kept bool

	self    any
	targets map[string]events.Target
	names   []string
	// before holds each resource's predecessors.
	before     map[string][]string
	renderings map[valueKey]*memoized
	copies     map[string]targetCount
	rollouts   []*rolloutMemory
}

// setting is all that resources read, other than their target and one another.
type setting struct {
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

func settingOf(r *renderer) setting {
	s := setting{
		inputs: r.inputs, clusterScoped: r.state.ClusterScoped, missing: r.state.MissingKinds,
		run: identify(r.run), previous: r.state.Succeeded, outputs: maps.Clone(r.state.Outputs),
	}
	for _, resource := range r.revision.Resources {
		for _, template := range [...]*expr.Template{resource.Template, resource.When, resource.ForEach, resource.ReadyWhen, resource.FailWhen} {
			for _, name := range template.Mentions() {
				s.readsRun, s.readsPrevious, s.readsOutputs = s.readsRun || name == "run", s.readsPrevious || name == "previous", s.readsOutputs || name == "outputs"
			}
		}
	}
	return s
}

func (s *setting) fits(r *renderer) bool {
	return s.inputs == r.inputs && slices.Equal(s.clusterScoped, r.state.ClusterScoped) && slices.Equal(s.missing, r.state.MissingKinds) &&
		(!s.readsRun || s.run == identify(r.run)) && (!s.readsPrevious || s.previous == r.state.Succeeded) &&
		(!s.readsOutputs || maps.EqualFunc(s.outputs, r.state.Outputs, sameJSON))
}

func sameJSON(a, b json.RawMessage) bool { return bytes.Equal(a, b) }

func (m *Memo) page(r *renderer) *page {
	if m == nil {
		return &page{}
	}
	var found *page
	if i := slices.IndexFunc(m.pages, func(p *page) bool { return p.fits(r) }); i >= 0 {
		found = m.pages[i]
		m.pages = slices.Delete(m.pages, i, i+1)
	} else if found = (&page{setting: settingOf(r), kept: true}); len(m.pages) == memoPages {
		m.pages = slices.Delete(m.pages, 0, 1)
	}
	m.pages = append(m.pages, found)
	return found
}

// memoized is a rendering, and the live values that it could read.
type memoized struct {
	rendering
	read []json.RawMessage
}

// recall renders a resource only if it has not been rendered from the same values.
func (r *renderer) recall(resource *workflow.Resource, target string) rendering {
	if !r.page.kept || target == events.Local && slices.ContainsFunc(resource.Refers, r.isRemote) {
		return r.renderAfresh(resource, target)
	}
	key := valueKey{resource.ID, target}
	read, complete := r.liveReads(resource, target)
	if known := r.page.renderings[key]; known != nil && complete && slices.EqualFunc(known.read, read, sameJSON) {
		return known.rendering
	}
	result := r.renderAfresh(resource, target)
	if complete && result.progress.done() {
		put(&r.page.renderings, key, &memoized{result, read})
	}
	return result
}

// liveReads lists the live values that a resource can read, each resource's followed by a mark of whether it is left out.
func (r *renderer) liveReads(resource *workflow.Resource, target string) (read []json.RawMessage, complete bool) {
	for _, id := range resource.Refers {
		source := r.render(r.revision.Resource(id), target)
		if !source.progress.done() {
			return nil, false
		}
		for _, item := range source.items {
			entry := r.state.Objects.Get(item.ref)
			if entry == nil || entry.Sight == nil || entry.Sight.Values == nil {
				return nil, false
			}
			read = append(read, entry.Sight.Values)
		}
		if read = append(read, nil); source.leftOut {
			read[len(read)-1] = json.RawMessage("null")
		}
	}
	return read, true
}
