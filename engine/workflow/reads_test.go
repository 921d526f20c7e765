package workflow

import (
	"flag"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func TestReadsAreAsNarrowAsCanBeSeen(t *testing.T) {
	for _, test := range []struct {
		text, id string
		want     document.Paths
	}{
		{`${self.spec.name}${previous.spec.tags[0]}`, "self", document.Paths{{"spec", "name"}, {"spec", "tags"}}},
		{`${'a.b' in self.metadata.labels && self.metadata.?annotations[?'c'].hasValue()}`, "self", document.Paths{{"metadata", "annotations", "c"}, {"metadata", "labels", "a.b"}}},
		{`${profile.data.a + json.marshal(profile.data)}`, "profile", document.Paths{{"data"}}},
		{`${profile != null}`, "profile", document.Paths{{"metadata", "name"}}},
		{`${json.marshal(profile)}`, "profile", document.Paths{nil}},
		{`${size(peers)}`, "peers", document.Paths{{"metadata", "name"}}},
		{`${peers.filter(p, p.data.role == 'x').map(p, p.data.host)}`, "peers", document.Paths{{"data", "host"}, {"data", "role"}, {"metadata", "name"}}},
		{`${peers.filter(p, p.data.role == 'x')}`, "peers", document.Paths{nil}},
		{`${[1].map(server, server + 1)}`, "server", nil},
		{`${[1].map(server, .server.spec.paused)}`, "server", document.Paths{{"spec", "paused"}}},
	} {
		_, revision := inputOf(t, test.text)
		if diff := cmp.Diff(test.want, revision.Reads(test.id)); diff != "" {
			t.Errorf("%s: %s", test.text, diff)
		}
	}
}

func TestForEachOverObjectsReadsOnlyWhatItemsAreAskedFor(t *testing.T) {
	revision := compiled(t, header+definesApp+`  uses: [{id: logins, ref: {apiVersion: v1, kind: Secret}}]
  resources:
    - id: copies
      forEach: ${logins.filter(l, l.type == 'Opaque')}
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${item.metadata.labels.app}"}}
`)
	if diff := cmp.Diff(document.Paths{{"metadata", "labels", "app"}, {"metadata", "name"}, {"type"}}, revision.Reads("logins")); diff != "" {
		t.Error(diff)
	}
}

func TestProjectionGivesWhatTheWholeObjectGives(t *testing.T) {
	var revisions []*Revision
	for _, source := range []string{
		"profile.a.b", "has(profile.a.b)", "profile.?a.?b.c.orValue(1)", "'b' in profile.a", "profile.a[0].b", "profile['a'][profile.b]",
		"size(profile.a.b) + size(profile.c)", "profile.a.map(k, profile.b[k])", "profile.a == null || profile.b.c != null", "profile != null",
		"cel.bind(x, profile.a, x.b)", "(has(profile.c) ? profile.a : profile.b).c", "[profile.a][0].b", "profile.?a.optMap(x, x.b)",
		"peers.filter(p, has(p.a.b)).map(p, p.c)", "peers[0].a.b", "peers.all(i, p, has(p.a) || i > 0)", "peers.filter(p, has(p.a))[0].b",
		"peers.map(p, has(p.b), p)", "peers.sortBy(p, size(p.a))", "peers[?1].a", "size(peers.filter(p, 'a' in p))",
	} {
		_, revision := inputOf(t, "${"+source+"}")
		revisions = append(revisions, revision)
	}
	var value func(depth int) *rapid.Generator[any]
	object := func(depth int) *rapid.Generator[map[string]any] {
		return rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), value(depth-1))
	}
	value = func(depth int) *rapid.Generator[any] {
		scalar := rapid.SampledFrom([]any{nil, "a", "b", int64(0)})
		if depth == 0 {
			return scalar
		}
		return rapid.OneOf(object(depth).AsAny(), rapid.SliceOfN(value(depth-1), 0, 2).AsAny(), scalar)
	}
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" && seed.Set("1") != nil {
		t.Fatal("cannot seed the test")
	}
	rapid.Check(t, func(t *rapid.T) {
		profile, peers := object(3).Draw(t, "profile"), rapid.SliceOfN(object(3), 0, 3).Draw(t, "peers")
		for _, revision := range revisions {
			input := revision.Plan("go").Steps[0].Body
			evaluate := func(view func(id string, object map[string]any) map[string]any) string {
				list := []any{}
				for _, peer := range peers {
					list = append(list, view("peers", peer))
				}
				return fmt.Sprint(input.Eval(scopeOf(map[string]any{"profile": view("profile", profile), "peers": list})))
			}
			whole := evaluate(func(_ string, object map[string]any) map[string]any { return object })
			part := evaluate(func(id string, object map[string]any) map[string]any { return revision.Reads(id).Project(object) })
			if whole != part {
				t.Fatalf("%s gives %s, but %s on the projection", input.Source(), whole, part)
			}
		}
	})
}
