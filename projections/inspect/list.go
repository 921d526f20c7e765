package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// Selection chooses instances. Zero values choose all that have not ended.
type Selection struct {
	// Kind is as in a [Query].
	Kind string
	// Namespace does not leave out cluster-scoped instances.
	Namespace string
	Workflow  string
	// Labels cannot match an instance that is gone.
	Labels labels.Selector
	// Ended adds the incarnations that are over, while their histories are kept.
	Ended bool
}

// Listing is the instances of a selection.
type Listing struct {
	// Warnings say what could not be listed.
	Warnings []error

	in        *Installation
	selection Selection
	kinds     []kube.Kind
	// filters are those of the histories that were read, and upTo how far.
	filters []store.Filter
	upTo    []uint64
	byUID   map[string]*listed
	// histories has also those whose beginning is lost, which name no UID.
	histories map[events.HistoryID]*history.History
}

// listed is one object, and its history under each workflow.
type listed struct {
	kind      kube.Kind
	object    kube.Object
	gone      bool
	histories map[string]*history.History
}

// List reads statuses where they will do, since that is quicker, and otherwise histories.
func (in *Installation) List(ctx context.Context, selection Selection) (*Listing, error) {
	selection.Workflow = in.originalName(selection.Workflow)
	l := &Listing{in: in, selection: selection, byUID: map[string]*listed{}, histories: map[events.HistoryID]*history.History{}}
	chosen := func(d definition) bool { return selection.Workflow == "" || d.original == selection.Workflow }
	l.kinds = kindsOf(in.definitions, chosen)
	switch {
	case selection.Kind != "":
		kind, err := in.Kind(ctx, selection.Kind)
		if err != nil {
			return nil, err
		}
		l.kinds = []kube.Kind{kind}
	case in.unlisted && in.Store == nil:
		kinds, err := in.kindsIn(ctx, selection.Namespace)
		if err != nil {
			return nil, err
		}
		l.kinds = kinds
	}
	if selection.Workflow != "" && !in.unlisted && !slices.ContainsFunc(in.definitions, chosen) {
		return nil, fmt.Errorf("there is no workflow %q", selection.Workflow)
	}
	attached := kindsOf(in.definitions, func(d definition) bool { return d.attached && chosen(d) && l.wants(d.kind) })
	for _, kind := range attached {
		if err := in.NeedStore("an attached kind has no status of Reckon's, so the state of each " + kind.Kind); err != nil {
			l.Warnings = append(l.Warnings, err)
		}
	}
	if err := in.NeedStore("listing ended instances"); selection.Ended && err != nil {
		return nil, err
	}
	if err := l.readObjects(ctx); err != nil {
		return nil, err
	}
	if in.Store == nil || in.Cluster != nil && len(attached) == 0 && !selection.Ended && len(l.Warnings) == 0 {
		return l, nil
	}
	l.filters = []store.Filter{{}}
	if selection.Namespace != "" {
		l.filters = []store.Filter{{Namespace: &selection.Namespace}, {Namespace: new(string)}}
	}
	for _, filter := range l.filters {
		upTo, err := in.Reader().Scan(ctx, filter, func(stored events.Stored) error {
			l.fold(stored)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("reading the histories: %w", err)
		}
		l.upTo = append(l.upTo, upTo)
	}
	return l, nil
}

func (l *Listing) wants(kind kube.Kind) bool {
	return slices.ContainsFunc(l.kinds, func(wanted kube.Kind) bool { return sameKind(wanted, kind) })
}

func (l *Listing) at(uid string) *listed {
	if l.byUID[uid] == nil {
		l.byUID[uid] = &listed{histories: map[string]*history.History{}}
	}
	return l.byUID[uid]
}

// fold takes in a record, and returns the UID that it is about.
func (l *Listing) fold(stored events.Stored) string {
	history := l.histories[stored.History].Next(stored)
	instance := history.State.Instance
	l.histories[stored.History], l.at(instance.UID).histories[instance.Workflow] = history, history
	return instance.UID
}

func (l *Listing) query(kind kube.Kind) kube.Query {
	return kube.Query{Kind: kind, Namespace: l.selection.Namespace}
}

// readObjects takes them from the cluster or, for their labels alone, from the observations.
func (l *Listing) readObjects(ctx context.Context) error {
	for _, kind := range l.kinds {
		if l.in.Cluster == nil {
			if l.selection.Labels == nil {
				continue
			}
			if err := l.in.Store.LastObservations(ctx, kubenames.LocalSource(events.RoleInstance, kind).Watch, l.observe); err != nil {
				return fmt.Errorf("reading the instances' labels: %w", err)
			}
			continue
		}
		list, err := l.in.Cluster.List(ctx, l.query(kind))
		switch {
		case refused(err) && (len(l.kinds) > 1 || l.in.Store != nil):
			l.Warnings = append(l.Warnings, err)
		case err != nil && !kube.Absent(err):
			return fmt.Errorf("listing %s: %w", kindName(kind), err)
		}
		for _, object := range list.Items {
			l.see(kind, object, false)
		}
	}
	return nil
}

func (l *Listing) see(kind kube.Kind, object kube.Object, gone bool) {
	entry := l.at(object.UID)
	entry.kind, entry.gone = kind, gone
	if object.Exists() {
		entry.object = object
	}
}

func (l *Listing) observe(observation events.Observation) error {
	if object, err := kube.Parse(observation.Object); err == nil && observation.Role == events.RoleInstance {
		l.see(kube.Kind{Group: observation.Group, Kind: observation.Kind}, object, false)
	}
	return nil
}

// reports gives one for each workflow that manages an object, or did.
func (l *Listing) reports(uid string) []Report {
	entry := l.byUID[uid]
	if selector := l.selection.Labels; selector != nil && (!entry.object.Exists() || !selector.Matches(labels.Set(entry.object.Labels))) {
		return nil
	}
	byWorkflow := map[string]Found{}
	if l.in.Cluster != nil {
		for _, found := range l.in.instancesOf(entry.kind, entry.object) {
			if entry.gone {
				found.Object = kube.Object{Metadata: found.Object.Metadata}
			}
			if history := l.histories[found.Instance.History()]; history != nil {
				found = found.withHistory(history)
			}
			byWorkflow[found.Instance.Workflow] = found
		}
	}
	for name, history := range entry.histories {
		byWorkflow[name] = Found{Instance: history.State.Instance, Object: byWorkflow[name].Object}.withHistory(history)
	}
	var reports []Report
	for _, name := range slices.Sorted(maps.Keys(byWorkflow)) {
		found := byWorkflow[name]
		if !l.wants(found.Name().Kind) || l.selection.Workflow != "" && name != l.selection.Workflow {
			continue
		}
		report := brief(found)
		report.Instance.Workflow = l.in.PresentName(name)
		l.in.addRevision(&report, found)
		if found.Attached && found.Object.Exists() && l.in.Store == nil {
			report.Standing = standing(Unknown, "NoHistory", "its history is in NATS")
		}
		reports = append(reports, report)
	}
	return reports
}

// Reports gives the instances by namespace, kind and name, each name's oldest first.
func (l *Listing) Reports() []Report {
	var reports []Report
	for uid := range l.byUID {
		reports = append(reports, l.reports(uid)...)
	}
	reports = slices.DeleteFunc(reports, func(report Report) bool { return report.State == projections.Ended && !l.selection.Ended })
	slices.SortFunc(reports, func(a, b Report) int {
		x, y := a.Instance, b.Instance
		return cmp.Or(
			strings.Compare(x.Namespace, y.Namespace), strings.Compare(x.Kind, y.Kind), x.Compare(y.Ref),
			a.Created.Compare(b.Created), strings.Compare(x.UID, y.UID), strings.Compare(x.Workflow, y.Workflow),
		)
	})
	return reports
}

// Follow gives an instance's report whenever it may have changed, its end included, until ctx ends.
func (l *Listing) Follow(ctx context.Context, each func(Report) error) error {
	feeds, feeding := newFeeds(ctx)
	// changed has the reports on the object that the last change was about.
	var changed []Report
	for _, d := range l.in.definitions {
		if d.uid != "" && l.wants(d.kind) {
			l.in.keepUp(feeding, feeds, d.name)
		}
	}
	known := map[string][]string{}
	for uid, entry := range l.byUID {
		known[kindName(entry.kind)] = append(known[kindName(entry.kind)], uid)
	}
	for i, filter := range l.filters {
		reader := l.in.Reader()
		feeds.group.Go(func() error {
			return reader.Follow(feeding, filter, l.upTo[i], func(stored events.Stored) error {
				feeds.send(func() { changed = l.reports(l.fold(stored)) })
				return nil
			})
		})
	}
	for _, kind := range l.kinds {
		feeds.group.Go(func() error {
			return l.followKind(feeding, kind, known[kindName(kind)], func(object kube.Object, gone bool) {
				feeds.send(func() {
					l.see(kind, object, gone)
					changed = l.reports(object.UID)
				})
			})
		})
	}
	return feeds.run(ctx, func() (bool, error) {
		for ; len(changed) > 0; changed = changed[1:] {
			if err := each(changed[0]); err != nil {
				return false, err
			}
		}
		return false, nil
	})
}

func (l *Listing) followKind(ctx context.Context, kind kube.Kind, known []string, each func(object kube.Object, gone bool)) error {
	switch {
	case l.in.Cluster != nil:
		if err := watchObjects(ctx, l.in.Cluster, l.query(kind), known, each); !refused(err) || len(l.Warnings) == 0 {
			return err
		}
	case l.selection.Labels != nil:
		all := []events.Ref{{Target: events.Local, Group: kind.Group, Kind: kind.Kind}}
		return l.in.Store.Observations(ctx, store.Selection{Objects: all, Follow: true}, func(observation events.Observation) error {
			if object, err := kube.Parse(observation.Object); err == nil && observation.Role == events.RoleInstance {
				each(object, false)
			}
			return nil
		})
	}
	return nil
}
