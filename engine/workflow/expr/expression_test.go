package expr

import (
	"errors"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const world = `
self:
  metadata: {name: shop, uid: u1}
  spec:
    name: "a: b\n- c"
    replicas: 9007199254740993
    ratio: 2
    tags: [p, q]
    labels: {d: "4", b: "2", a: "1", c: "3", e: "5"}
    free: {items: [{port: 1}, {}]}
previous: null
profile: {metadata: {name: profile}, data: {memory: 1Gi}}
peers: [{metadata: {name: one}, data: {role: leader, other: x}}, {metadata: {name: two}, data: {role: follower}}]
server: {metadata: {name: server}, spec: {replicas: 2}, status: {conditions: [{type: Progressing}]}}
`

func TestExpressionsGiveTypedValues(t *testing.T) {
	scope := scopeOf(tree(t, world))
	for text, want := range map[string]string{
		`${self.spec.replicas}`:                                    `9007199254740993`,
		`${self.spec.replicas + 2}`:                                `9007199254740995`,
		`n=${self.spec.replicas}, ${true} ${1.5}`:                  `"n=9007199254740993, true 1.5"`,
		`${self.spec.name}`:                                        `"a: b\n- c"`,
		`$${HOME} ${self.metadata.name} $$ $${x`:                   `"${HOME} shop $$ ${x"`,
		`${'}' + "{" + r'\'}`:                                      `"}{\\"`,
		`${{'a': {'b': self.spec.tags}, 'c': 1}}`:                  `{"a":{"b":["p","q"]},"c":1}`,
		`${self.spec.ratio * 1.25}`:                                `2.5`,
		`${previous == null}`:                                      `true`,
		`${previous.?spec.name.orValue('none')}`:                   `"none"`,
		`${self.spec.labels.map(k, k)}`:                            `["a","b","c","d","e"]`,
		`${{'z': 1, 'm': 2, 'a': 3, 'k': 4}.map(k, k)}`:            `["a","k","m","z"]`,
		`${self.spec.labels.transformList(k, v, k + v).join()}`:    `"a1b2c3d4e5"`,
		`${self.spec.labels.transformMap(k, v, v).map(k, k)}`:      `["a","b","c","d","e"]`,
		`${[1, omit(), {'a': omit(), 'b': self.spec.free.?nope}]}`: `[1,{}]`,
		`${omit()}`: `null`,
		`${json.marshal({'b': '<', 'a': [self.spec.replicas]})}`:                          `"{\"a\":[9007199254740993],\"b\":\"\\u003c\"}"`,
		`${json.unmarshal('{"n": 9007199254740993}').n}`:                                  `9007199254740993`,
		`${hex.encode(hash.sha256('abc')).substring(0, 8)}`:                               `"ba7816bf"`,
		`${hex.encode(hash.md5('abc')).substring(0, 8)}`:                                  `"90015098"`,
		`${hex.encode(hash.fnv64a('a'))}`:                                                 `"af63dc4c8601ec8c"`,
		`${string(base64.decode(base64.encode(b'hi')))}`:                                  `"hi"`,
		`${quantity(profile.data.memory).add(quantity('1Gi'))}`:                           `"2Gi"`,
		`${[url('https://a.example/b'), ip('::1'), cidr('10.0.0.0/8'), semver('1.2.3')]}`: `["https://a.example/b","::1","10.0.0.0/8","1.2.3"]`,
		`${[duration('90s'), timestamp('2020-01-01T01:00:00+01:00'), b'hi', 3u]}`:         `["1m30s","2020-01-01T00:00:00Z","aGk=",3]`,
		`${[[3, 1, 3].distinct().sort(), [1, 2].sum(), lists.range(2), 'a-b'.replace('-', '.').split('.'), 'ab1'.find('[0-9]'), [5].indexOf(5), 'ab'.indexOf('b')]}`: `[[1,3],3,[0,1],["a","b"],"1",0,1]`,
		`${[lists.setAtIndex([1, 2], 1, 9), lists.insertAtIndex([1], 1, 9), lists.removeAtIndex([1, 2], 0)]}`:                                                        `[[1,9],[1,9],[2]]`,
		`${{'a': {'x': 1}}.merge({'a': {'y': 2}})}`:                                                                   `{"a":{"y":2}}`,
		`${{'a': {'x': 1}}.deepMerge({'a': {'y': 2}})}`:                                                               `{"a":{"x":1,"y":2}}`,
		`${cel.bind(n, server.spec.replicas, n * n)}`:                                                                 `4`,
		`${peers.filter(p, p.data.role == 'leader').map(p, p.metadata.name)}`:                                         `["one"]`,
		`${peers.sortBy(p, p.data.role)[0].metadata.name}`:                                                            `"two"`,
		`${size(lists.range(1000).map(i, peers[0]).filter(p, p.metadata.name in lists.range(20).map(i, string(i))))}`: `0`,
		`${lists.range(20000).map(i, i).transformMap(i, v, v).size()}`:                                                `20000`,
		`${type(self.spec.free.items) == list}`:                                                                       `true`,
	} {
		t.Run(text, func(t *testing.T) {
			template := inputOf(t, text)
			value, err := template.Eval(scope)
			if got, _ := document.EncodeJSON(value); err != nil || string(got) != want {
				t.Errorf("got %s, %v; want %s", got, err, want)
			}
		})
	}
}

func TestMissingValueNamesItsVariable(t *testing.T) {
	scope := scopeOf(tree(t, world))
	for text, want := range map[string]MissingError{
		`${server.status.readyReplicas}`:                                   {"server", "server.status.readyReplicas"},
		`${server.status.balancer.ingress[0].ip}`:                          {"server", "server.status.balancer.ingress[0].ip"},
		`${server.status.conditions[3].type}`:                              {"server", "server.status.conditions[3].type"},
		`${server.status.conditions.exists(c, c.status == 'True')}`:        {"server", "server.status.conditions[*].status"},
		`${server.status.conditions.filter(c, c.type == 'Ready')[0].type}`: {"server", "server.status.conditions[0].type"},
		`${has(self.spec.free.ip) ? self.spec.free.ip : server.status.ip}`: {"server", "server.status.ip"},
		`${self.spec.free.items.map(i, i.port + server.spec.replicas)}`:    {"self", "self.spec.free.items[*].port"},
		`${server.spec.replicas + self.spec.free.replicas}`:                {"self", "self.spec.free.replicas"},
		`${profile.data[self.metadata.name]}`:                              {"profile", "profile.data[...]"},
		`${previous.spec.name}`:                                            {"previous", "previous.spec.name"},
		`x${outputs.go.call.id}`:                                           {"outputs", "outputs.go.call.id"},
		`${size(outputs.go.call) > 0}`:                                     {"outputs", "outputs.go.call"},
	} {
		t.Run(text, func(t *testing.T) {
			template := inputOf(t, text)
			_, err := template.Eval(scope)
			if got, ok := errors.AsType[*MissingError](err); !ok || *got != want {
				t.Errorf("got %v (%+v), want %+v", err, got, want)
			}
			wantError(t, err, "input: ")
		})
	}
}

func FuzzExpression(f *testing.F) {
	for _, seed := range []string{
		`a${self.spec.labels.map(k, {k: [k]})[0].a[0]}$${b}`, `${peers.filter(p, has(p.data.role))[?0].data}`, `${'''}''' + r"\"}`,
		`${cel.bind(x, self.spec.tags, x + x).sortBy(t, t)}`, `${secretValue('a', 'b')}`,
	} {
		f.Add(seed)
	}
	scope := scopeOf(tree(f, world))
	f.Fuzz(func(t *testing.T, text string) {
		template, problems := compile(text, Options{})
		if problems != nil {
			return
		}
		value, err := template.Eval(scope)
		if _, notJSON := document.EncodeJSON(value); notJSON != nil || err != nil && strings.Contains(err.Error(), "internal error") {
			t.Fatal(notJSON, err)
		}
	})
}

func TestAnIDMayBeTheNameOfAFunction(t *testing.T) {
	ids := map[string]bool{"cel": true, "net": true, "google": true, "kubernetes": true}
	for name := range baseEnvironment().Functions() {
		if first, _, _ := strings.Cut(name, "."); callable.MatchString(first) && !IsReserved(first) {
			ids[first] = true
		}
	}
	var report document.Report
	compiler := NewCompiler(&report, document.SortedKeys(ids))
	configMap := schema.ObjectOf(schema.Fields{"data": schema.MapOf(schema.String())})
	for id := range ids {
		template := compiler.Compile(document.Node{Value: "${size(" + id + ".data) > 0}"}, permissive(Options{}))
		compiler.Check(template, Types{Variable: func(string) *schema.Schema { return configMap }})
		if report.ErrorCount() > 0 {
			t.Fatal(report.Problems())
		}
		if ready, err := template.Bool(scopeOf(map[string]any{id: tree(t, "data: {a: b}")})); !ready {
			t.Errorf("%s: %v", id, err)
		}
	}
}
