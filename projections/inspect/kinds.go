package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/internal/kube"
)

// definition is what a Workflow or a stored revision says about its kind. It
// is read without compiling, so that a broken Workflow still names one.
type definition struct {
	// name is the Workflow's, and original the one that it had before any rename.
	name, original string
	// isAccepted means that it has a revision, and isHandingOver that another Workflow is taking over from it.
	isAccepted, isHandingOver bool
	// uid is empty for a stored revision, whose Workflow may be gone.
	uid      string
	kind     kube.Kind
	aliases  []string
	attached bool
	selector labels.Selector
	raw      []byte
}

func readDefinition(data []byte, uid string) definition {
	var object struct {
		Metadata struct{ Name string }
		Spec     struct {
			Defines struct {
				Group, Version, Kind, Plural string
				ShortNames                   []string
			}
			AttachesTo *struct {
				APIVersion, Kind string
				Selector         *metav1.LabelSelector
			}
		}
		Status struct {
			Revision, OriginalName, RenamedTo string
			Manages                           *struct{ Group, Kind, CRD string }
		}
	}
	_ = json.Unmarshal(data, &object) // a field of the wrong type is passed over
	defines := object.Spec.Defines
	d := definition{
		name: object.Metadata.Name, uid: uid, selector: labels.Everything(), raw: data,
		kind:    kube.Kind{Group: defines.Group, Version: defines.Version, Kind: defines.Kind},
		aliases: append(defines.ShortNames, defines.Plural),
	}
	d.original, d.isAccepted, d.isHandingOver = cmp.Or(object.Status.OriginalName, d.name), object.Status.Revision != "", object.Status.RenamedTo != ""
	if to := object.Spec.AttachesTo; to != nil {
		d.attached, d.kind = true, kube.Kind(schema.FromAPIVersionAndKind(to.APIVersion, to.Kind))
		if selector, err := metav1.LabelSelectorAsSelector(to.Selector); err == nil && to.Selector != nil {
			d.selector = selector
		}
	}
	if in := object.Status.Manages; in != nil {
		d.kind.Group, d.kind.Kind, d.attached = in.Group, in.Kind, in.CRD == ""
	}
	return d
}

// called reports whether a user may mean the kind by NAME, NAME.GROUP or NAME.VERSION.GROUP.
func (d definition) called(typed string) bool {
	name, suffix, qualified := strings.Cut(strings.ToLower(typed), ".")
	if name == "" || qualified && suffix != d.kind.Group && suffix != d.kind.Version+"."+d.kind.Group {
		return false
	}
	plural, singular := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: d.kind.Kind})
	return slices.Contains(d.aliases, name) ||
		slices.Contains([]string{singular.Resource, plural.Resource, singular.Resource + "s", singular.Resource + "es"}, name)
}

func sameKind(a, b kube.Kind) bool { return a.Group == b.Group && a.Kind == b.Kind }

// kindName is KIND.GROUP, as a user may type it. The core group is a bare dot.
func kindName(kind kube.Kind) string { return kind.Kind + "." + kind.Group }

func kindsOf(definitions []definition, chosen func(definition) bool) []kube.Kind {
	var kinds []kube.Kind
	for _, d := range definitions {
		if d.kind.Kind != "" && chosen(d) && !slices.ContainsFunc(kinds, func(kind kube.Kind) bool { return sameKind(kind, d.kind) }) {
			kinds = append(kinds, d.kind)
		}
	}
	slices.SortFunc(kinds, func(a, b kube.Kind) int { return strings.Compare(kindName(a), kindName(b)) })
	return kinds
}

// Kind finds the kind that a user means, among those that workflows manage.
func (in *Installation) Kind(ctx context.Context, typed string) (kube.Kind, error) {
	kinds := kindsOf(in.definitions, func(d definition) bool { return d.uid != "" && d.called(typed) })
	if len(kinds) == 0 {
		kinds = kindsOf(in.definitions, func(d definition) bool { return d.called(typed) })
	}
	if len(kinds) == 0 && in.Cluster != nil {
		served, err := in.Cluster.Find(ctx, typed)
		if err != nil && !errors.Is(err, kube.ErrNoKind) {
			return kube.Kind{}, fmt.Errorf("reading the cluster's kinds: %w", err)
		}
		for _, resource := range served {
			if in.unlisted || slices.ContainsFunc(in.definitions, func(d definition) bool { return sameKind(d.kind, resource.Kind) }) {
				kinds = append(kinds, resource.Kind)
			}
		}
	}
	switch len(kinds) {
	case 0:
		return kube.Kind{}, in.unknownKind(typed)
	case 1:
		return kinds[0], nil
	}
	choices := make([]string, len(kinds))
	for i, kind := range kinds {
		choices[i] = kindName(kind)
	}
	return kube.Kind{}, ambiguous(fmt.Sprintf("%q names more than one kind; which is meant?", typed), choices)
}

func (in *Installation) unknownKind(typed string) error {
	if NamesWorkflows(typed) {
		return errors.New("a Workflow is not an instance: `kubectl get workflows` lists them, and `reckon status workflow/NAME` shows one's rollout")
	}
	var names []string
	for _, kind := range kindsOf(in.definitions, func(definition) bool { return true }) {
		names = append(names, kind.Kind)
	}
	names = slices.Compact(names)
	if len(names) == 0 {
		return fmt.Errorf("no workflow manages a kind called %q", typed)
	}
	return fmt.Errorf("no workflow manages a kind called %q; the kinds are %s, and workflow/NAME is a Workflow itself", typed, strings.Join(names, ", "))
}

func ambiguous(question string, choices []string) error {
	return fmt.Errorf("%s\n  %s", question, strings.Join(choices, "\n  "))
}
