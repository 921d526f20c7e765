package inspect

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/reckon-dev/reckon/events/kubenames"
)

// Apart gives a copy with which one goroutine can make a request of one of many instances of a kind, as typed.
// Where statuses will do it has no store, since each read of a history takes a consumer, and workers need those too.
func (in *Installation) Apart(kind string) *Installation {
	other := *in
	other.workflows = maps.Clone(in.workflows)
	meant := slices.DeleteFunc(slices.Clone(in.definitions), func(d definition) bool { return !d.called(kind) })
	if in.Store != nil && in.Cluster != nil && len(meant) > 0 && !slices.ContainsFunc(meant, func(d definition) bool { return d.attached }) {
		other.Store, other.reader, other.NoStore = nil, nil, errors.New("ask `reckon history` about it")
	}
	return &other
}

// KindName names the report's kind as a user may type it.
func (r Report) KindName() string { return kindName(kubenames.Of(r.Instance.Ref, "").Kind) }

// FindAgain reads afresh the incarnation that a listing showed. It reports false if that no longer exists.
func (in *Installation) FindAgain(ctx context.Context, listed Report) (Found, bool, error) {
	instance := listed.Instance
	candidates, err := in.named(ctx, instance.Ref, kubenames.Of(instance.Ref, instance.Version).Kind)
	i := slices.IndexFunc(candidates, func(found Found) bool {
		return found.Object.UID == instance.UID && in.PresentName(found.Instance.Workflow) == instance.Workflow
	})
	if i < 0 {
		return Found{}, false, err
	}
	return candidates[i], true, nil
}

// IsKind reports whether a user may mean Workflows, or the instances of one, by a word.
func (in *Installation) IsKind(ctx context.Context, typed string) bool {
	if NamesWorkflows(typed) || slices.ContainsFunc(in.definitions, func(d definition) bool { return d.called(typed) }) {
		return true
	}
	_, err := in.Kind(ctx, typed)
	return err == nil
}
