package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections/history"
)

// errNotFound is wrapped by errors about an instance that no source knows.
var errNotFound = errors.New("not found")

// Query is how a user names an instance.
type Query struct {
	// Kind is as typed: a kind, plural or short name in any case, with or without ".GROUP".
	Kind, Name string
	// Namespace is empty for whichever has the name. A cluster-scoped kind ignores it.
	Namespace string
	// UID, or its start, picks an incarnation other than the newest.
	UID string
	// Workflow picks among those that manage one object.
	Workflow string
}

// ParseName splits KIND/NAME.
func ParseName(text string) (kind, name string, err error) {
	kind, name, _ = strings.Cut(text, "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return "", "", fmt.Errorf("%q does not name an instance: write KIND/NAME or KIND.GROUP/NAME, as `reckon list` shows them, or workflow/NAME", text)
	}
	return kind, name, nil
}

// Found is one incarnation. It has a history, a live object, or both.
type Found struct {
	// Instance lacks its workflow only if there is no history and the user may not list Workflows.
	Instance events.Instance
	// History is nil without NATS, until a worker has seen the instance, and while it is damaged.
	History *history.History
	// Object is the zero Object without a cluster, and once the incarnation is gone.
	Object kube.Object
	// Attached means that the object's status is not Reckon's.
	Attached bool

	// observed stands in for Object while an incarnation is followed with no cluster.
	observed kube.Object
	// damaged is set in place of History if records of that are missing or unreadable.
	damaged *history.History
	// outdated is set in place of History while that cannot be followed.
	outdated *history.History
	// isWorkflow means that it stands for a Workflow, to which a request is made.
	isWorkflow bool
}

// hasStatus reports whether the cluster holds Reckon's own word on the instance.
func (f Found) hasStatus() bool { return f.Object.Exists() && !f.Attached }

// Name locates the instance in its cluster.
func (f Found) Name() kube.Name { return kubenames.Of(f.Instance.Ref, f.Instance.Version) }

// Find returns the incarnation that a query means: the live one, or else the newest.
func (in *Installation) Find(ctx context.Context, query Query) (Found, error) {
	candidates, err := in.candidates(ctx, query)
	if err != nil {
		return Found{}, err
	}
	newest := candidates[len(candidates)-1]
	if i := slices.IndexFunc(candidates, func(found Found) bool { return found.Object.Exists() }); i >= 0 {
		newest = candidates[i]
	}
	candidates = slices.DeleteFunc(candidates, func(found Found) bool { return found.Instance.UID != newest.Instance.UID })
	candidates = prefer(candidates, func(found Found) bool { return !found.Attached })
	candidates = prefer(candidates, func(found Found) bool { return found.History == nil || !found.History.State.Ended })
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	var choices []string
	for _, found := range candidates {
		choices = append(choices, "--workflow "+in.PresentName(found.Instance.Workflow))
	}
	slices.Sort(choices)
	return Found{}, ambiguous(fmt.Sprintf("several workflows are attached to %s; which is meant?", newest.Instance.Ref), choices)
}

// Histories returns those of every incarnation that a query allows, oldest first. There is at least one.
func (in *Installation) Histories(ctx context.Context, query Query) ([]*history.History, error) {
	candidates, err := in.candidates(ctx, query)
	if in.Store == nil {
		return nil, in.NeedStore("this command")
	}
	if err != nil {
		return nil, err
	}
	var histories []*history.History
	for _, found := range candidates {
		if found.History != nil {
			histories = append(histories, found.History)
		}
	}
	if damage, damaged := candidates[0].Damage(); len(histories) == 0 && damaged {
		return nil, fmt.Errorf("%s: %s", candidates[0].Instance.Ref, damage.Message)
	}
	if len(histories) == 0 {
		return nil, fmt.Errorf("%s has no history yet: no worker has seen it", candidates[0].Instance.Ref)
	}
	return histories, nil
}

// prefer keeps the candidates that pass a test, if any does.
func prefer(candidates []Found, test func(Found) bool) []Found {
	if !slices.ContainsFunc(candidates, test) {
		return candidates
	}
	return slices.DeleteFunc(candidates, func(found Found) bool { return !test(found) })
}

// candidates lists the incarnations that a query allows, oldest first. There is at least one.
func (in *Installation) candidates(ctx context.Context, query Query) ([]Found, error) {
	kind, err := in.Kind(ctx, query.Kind)
	if err != nil {
		return nil, err
	}
	ref := events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind, Namespace: query.Namespace, Name: query.Name}
	namespaces, err := in.namespaces(ctx, ref, kind)
	if err != nil {
		return nil, err
	}
	var candidates []Found
	var holders []string
	for _, ref.Namespace = range namespaces {
		named, err := in.named(ctx, ref, kind)
		if err != nil {
			return nil, err
		}
		if len(named) > 0 {
			candidates, holders = append(candidates, named...), append(holders, "-n "+ref.Namespace)
		}
	}
	switch {
	case len(holders) > 1:
		return nil, ambiguous(fmt.Sprintf("several namespaces have a %s; which is meant?", ref), holders)
	case len(holders) == 1:
		query.Workflow = in.originalName(query.Workflow)
		return narrow(candidates, query)
	case query.Namespace != "" && slices.Contains(namespaces, query.Namespace):
		return nil, fmt.Errorf("instance %s %w in namespace %s", ref, errNotFound, query.Namespace)
	}
	return nil, fmt.Errorf("instance %s %w", ref, errNotFound)
}

// namespaces lists those in which to look for a name. Histories do not say whether a kind has namespaces.
func (in *Installation) namespaces(ctx context.Context, ref events.Ref, kind kube.Kind) ([]string, error) {
	var namespaces []string
	if in.Cluster != nil {
		resource, err := in.Cluster.Resolve(ctx, kind)
		switch {
		case errors.Is(err, kube.ErrNoKind):
		case err != nil:
			return nil, fmt.Errorf("reading the cluster's kinds: %w", err)
		case !resource.Namespaced:
			return []string{""}, nil
		case ref.Namespace != "":
			return []string{ref.Namespace}, nil
		default:
			list, err := in.Cluster.List(ctx, kube.Query{Kind: kind, FieldSelector: "metadata.name=" + fields.EscapeValue(ref.Name), MetadataOnly: true})
			if err != nil {
				return nil, fmt.Errorf("looking for %s: %w", ref, err)
			}
			for _, item := range list.Items {
				namespaces = append(namespaces, item.Namespace)
			}
		}
	}
	if ref.Namespace != "" {
		return []string{ref.Namespace, ""}, nil
	}
	if in.Store != nil && len(namespaces) == 0 {
		ids, err := in.Reader().IDs(ctx, store.Filter{})
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			ref.Namespace = id.Namespace
			if ref.Key() == id.Key {
				namespaces = append(namespaces, id.Namespace)
			}
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces), nil
}

// named lists the incarnations of one name: those with histories, then those that no worker has seen.
func (in *Installation) named(ctx context.Context, ref events.Ref, kind kube.Kind) ([]Found, error) {
	var object kube.Object
	var err error
	if in.Cluster != nil {
		object, err = in.Cluster.Get(ctx, kubenames.Of(ref, kind.Version))
		optional := apierrors.IsForbidden(err) && in.Store != nil && !in.NeedCluster
		if err != nil && !optional && !kube.Absent(err) {
			return nil, fmt.Errorf("reading %s: %w", ref, err)
		}
	}
	if object.Exists() {
		in.confirmStore(ctx, ref, object.UID)
	}
	var histories []*history.History
	if in.Store != nil {
		histories, err = in.Reader().Histories(ctx, oneName(ref))
		if err != nil {
			return nil, err
		}
	}
	var all []Found
	for _, history := range histories {
		if history.State.Instance.UID == "" {
			continue // Its beginning is lost, so only a live object can say whose it is.
		}
		found := Found{Instance: history.State.Instance, Attached: in.attached(history.State.Instance)}.withHistory(history)
		if found.Instance.UID == object.UID {
			found.Object = object
		}
		all = append(all, found)
	}
	for _, live := range in.instancesOf(kind, object) {
		known := func(found Found) bool {
			return found.Instance.UID == object.UID && (live.Instance.Workflow == "" || found.Instance.Workflow == live.Instance.Workflow)
		}
		if slices.ContainsFunc(all, known) {
			continue
		}
		if i := slices.IndexFunc(histories, func(h *history.History) bool { return h.ID == live.Instance.History() }); i >= 0 {
			live = live.withHistory(histories[i])
		}
		all = append(all, live)
	}
	return all, nil
}

// oneName selects every incarnation that has had a name.
func oneName(ref events.Ref) store.Filter {
	return store.Filter{Namespace: &ref.Namespace, Key: ref.Key()}
}

func (in *Installation) attached(instance events.Instance) bool {
	i := slices.IndexFunc(in.definitions, func(d definition) bool {
		return d.original == instance.Workflow && !in.isIdle(d) && sameKind(d.kind, kube.Kind{Group: instance.Group, Kind: instance.Kind})
	})
	return i >= 0 && in.definitions[i].attached
}

// instancesOf gives an incarnation for each workflow that manages a live object.
func (in *Installation) instancesOf(kind kube.Kind, object kube.Object) []Found {
	if !object.Exists() {
		return nil
	}
	ref := events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind, Namespace: object.Namespace, Name: object.Name}
	instance := events.Instance{Ref: ref, Version: kind.Version, UID: object.UID}
	if in.unlisted && len(in.definitions) == 0 {
		// Only a defined kind's status can have Reckon's summary.
		return []Found{{Instance: instance, Object: object, Attached: StatusOf(object).Summary.Run == 0 && !object.HasFinalizer(events.TeardownFinalizer)}}
	}
	var all []Found
	for _, d := range in.definitions {
		if d.uid != "" && sameKind(d.kind, kind) && d.selector.Matches(labels.Set(object.Labels)) && !in.isIdle(d) {
			instance.Workflow = d.original
			all = append(all, Found{Instance: instance, Object: object, Attached: d.attached})
		}
	}
	return all
}

// narrow applies --workflow and --uid.
func narrow(candidates []Found, query Query) ([]Found, error) {
	ref := candidates[0].Instance.Ref
	distinct := func(of func(events.Instance) string) (values []string) {
		for _, found := range candidates {
			if value := of(found.Instance); !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return values
	}
	if workflows := distinct(func(i events.Instance) string { return i.Workflow }); query.Workflow != "" {
		for i := range candidates {
			candidates[i].Instance.Workflow = cmp.Or(candidates[i].Instance.Workflow, query.Workflow)
		}
		candidates = slices.DeleteFunc(candidates, func(found Found) bool { return found.Instance.Workflow != query.Workflow })
		if len(candidates) == 0 {
			return nil, fmt.Errorf("workflow %q does not manage %s; it has %s", query.Workflow, ref, strings.Join(workflows, ", "))
		}
	}
	if query.UID == "" {
		return candidates, nil
	}
	uids := func() []string { return distinct(func(i events.Instance) string { return i.UID }) }
	all := uids()
	candidates = slices.DeleteFunc(candidates, func(found Found) bool { return !strings.HasPrefix(found.Instance.UID, strings.ToLower(query.UID)) })
	switch matching := uids(); {
	case len(matching) == 0:
		return nil, fmt.Errorf("an incarnation of %s with UID %q was %w; these are known:\n  %s", ref, query.UID, errNotFound, strings.Join(all, "\n  "))
	case len(matching) > 1:
		return nil, ambiguous(fmt.Sprintf("several UIDs of %s start with %q; which is meant?", ref, query.UID), matching)
	}
	return candidates, nil
}
