package helm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Repeatable is a [charts.Helm] for one run of an author's command. It reads folders, renders with stand-ins
// for random values, and remembers every answer, so a simulator can ask thousands of times and always hear the same.
type Repeatable struct {
	*Client
	// DropsDescriptions takes the prose out of CRDs. It is most of their size, and a simulator decodes them again and again.
	DropsDescriptions bool

	mutex    sync.Mutex
	archives map[charts.Source]func() (charts.Archive, error)
	attempts map[[sha256.Size]byte]func() attempt
}

// attempt is a render with the answers to some lookups. It came to an end, or else to the next lookup.
type attempt struct {
	next      *kube.Name
	rendering charts.Rendering
	err       error
}

// NewRepeatable returns one that works until ctx ends, and must be closed. No caller's own context
// ends its work, since what it remembers must not depend on who asked first.
func NewRepeatable(ctx context.Context) *Repeatable {
	client := newUntil(ctx)
	client.ReadsFolders = true
	return &Repeatable{Client: client, archives: map[charts.Source]func() (charts.Archive, error){}, attempts: map[[sha256.Size]byte]func() attempt{}}
}

// Fetch uses the login of the first who asks for a source.
func (r *Repeatable) Fetch(_ context.Context, source charts.Source, login map[string][]byte) (charts.Archive, error) {
	r.mutex.Lock()
	if r.archives[source] == nil {
		r.archives[source] = sync.OnceValues(func() (charts.Archive, error) { return r.Client.Fetch(r.fetches.ctx, source, login) })
	}
	get := r.archives[source]
	r.mutex.Unlock()
	return get()
}

// unanswered ends an attempt at a lookup whose answer it was not given.
type unanswered struct{ name kube.Name }

func (unanswered) Error() string { return "the lookup has no answer yet" }

// Render holds no process during a lookup, in which a simulator may run others that need one. It starts again with each answer.
func (r *Repeatable) Render(ctx context.Context, request charts.Request) (charts.Rendering, error) {
	lookup := request.Lookup
	answers := map[kube.Name][]byte{}
	request.StandIns = true
	request.Lookup = func(_ context.Context, name kube.Name) ([]byte, error) {
		answer, known := answers[name]
		if !known && lookup != nil {
			return nil, unanswered{name}
		}
		return answer, nil
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%s %#v", charts.DigestOf(request.Archive),
		[]any{request.Release, request.Namespace, request.Revision, request.Upgrade, request.Values, request.Capabilities, request.Replay, lookup == nil}))
	for {
		result := r.attempt(key, request)
		if result.next == nil {
			result.rendering.CRDs, result.rendering.Objects, result.rendering.Hooks = slices.Clone(result.rendering.CRDs), slices.Clone(result.rendering.Objects), slices.Clone(result.rendering.Hooks)
			return result.rendering, result.err
		}
		answer, err := lookup(ctx, *result.next)
		if err != nil {
			return charts.Rendering{}, err
		}
		answers[*result.next] = withoutChance(answer)
		key = sha256.Sum256(append(key[:], answers[*result.next]...))
	}
}

func (r *Repeatable) attempt(key [sha256.Size]byte, request charts.Request) attempt {
	r.mutex.Lock()
	if r.attempts[key] == nil {
		r.attempts[key] = sync.OnceValue(func() attempt {
			rendering, err := r.Client.Render(r.fetches.ctx, request)
			if next, ok := errors.AsType[unanswered](err); ok {
				return attempt{next: &next.name}
			}
			if r.DropsDescriptions {
				shortenCRDs(rendering.CRDs)
				shortenCRDs(rendering.Objects)
			}
			return attempt{rendering: rendering, err: err}
		})
	}
	get := r.attempts[key]
	r.mutex.Unlock()
	return get()
}

func shortenCRDs(objects []charts.Object) {
	for i, object := range objects {
		if object.Kind.Kind != "CustomResourceDefinition" {
			continue
		}
		crd, _ := kube.Decode(object.Manifest) // Helm has parsed it.
		for _, version := range kube.ListAt(crd, "spec", "versions") {
			dropDescriptions(kube.MapAt(version, "schema", "openAPIV3Schema"))
		}
		objects[i].Manifest = kube.Encode(crd)
	}
}

func dropDescriptions(schema map[string]any) {
	if schema == nil {
		return
	}
	delete(schema, "description")
	dropDescriptions(kube.MapAt(schema, "items"))
	dropDescriptions(kube.MapAt(schema, "additionalProperties"))
	for _, property := range kube.MapAt(schema, "properties") {
		dropDescriptions(kube.MapAt(property))
	}
}

// withoutChance drops the metadata that differs each time an object is made, with which no render would be asked for twice.
func withoutChance(answer []byte) []byte {
	object, err := kube.Object{Raw: answer}.Fields()
	if err != nil {
		return answer
	}
	for _, item := range append([]any{object}, kube.ListAt(object, "items")...) {
		metadata := kube.MapAt(item, "metadata")
		maps.DeleteFunc(metadata, func(key string, _ any) bool {
			return !slices.Contains([]string{"name", "namespace", "labels", "annotations"}, key)
		})
		for _, section := range []string{"labels", "annotations"} {
			maps.DeleteFunc(kube.MapAt(metadata, section), func(key string, _ any) bool { return strings.Contains(key, "reckon.dev/") })
		}
	}
	return kube.Encode(object)
}
