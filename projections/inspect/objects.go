package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

// objectChoice is one KIND[/NAME]. It has a resource if a cluster was there to say what the kind means.
type objectChoice struct {
	typed, name string
	resource    kube.Resource
}

// Objects are those that some arguments of KIND[/NAME] mean. With no arguments, they are all.
type Objects []objectChoice

// kindPatience is how long a cluster may take over short names, since a recording can be read without one.
const kindPatience = 5 * time.Second

// ChooseObjects asks the cluster, which may be nil, what each kind means.
func ChooseObjects(ctx context.Context, client *kubeclient.Client, args []string) (Objects, error) {
	ctx, cancel := context.WithTimeout(ctx, kindPatience)
	defer cancel()
	choices := make(Objects, len(args))
	for i, argument := range args {
		typed, name, named := strings.Cut(argument, "/")
		if typed == "" || named && name == "" {
			return nil, fmt.Errorf("%q names no object: write KIND or KIND/NAME", argument)
		}
		choices[i] = objectChoice{typed: typed, name: name}
		if client != nil {
			choices[i].resource, _ = client.FindOne(ctx, typed)
		}
	}
	return choices, nil
}

// Kinds lets the server filter, if every kind is known.
func (choices Objects) Kinds() []events.Ref {
	var refs []events.Ref
	for _, choice := range choices {
		refs = append(refs, events.Ref{Group: choice.resource.Group, Kind: choice.resource.Kind.Kind})
	}
	return refs
}

// Has reports whether an object is among them.
func (choices Objects) Has(ref events.Ref) bool {
	return len(choices) == 0 || slices.ContainsFunc(choices, func(choice objectChoice) bool {
		kind := choice.resource.Kind
		return (choice.name == "" || choice.name == ref.Name) &&
			(kind.Kind == ref.Kind && kind.Group == ref.Group || kind.Kind == "" && definition{kind: kubenames.Of(ref, "").Kind}.called(choice.typed))
	})
}
