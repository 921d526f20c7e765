package executor_test

import (
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestRefusalsAreToldApart(t *testing.T) {
	b := newBench(t)
	for _, test := range []struct {
		name, manifest string
		change         func(*events.Command)
		outcome        events.Outcome
		reason         events.Reason
		mentions       string
	}{
		{"a value that fails validation", `{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {"a b": c}}`, nil, events.Failed, events.ReasonInvalid, "data[a b]"},
		{"an unknown field", `{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, date: {}}`, nil, events.Failed, events.ReasonInvalid, ".date"},
		{"a wrong type", `{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {a: 1}}`, nil, events.Failed, events.ReasonInvalid, ".data.a"},
		{"a bad quantity", `{apiVersion: v1, kind: ResourceQuota, metadata: {name: x}, spec: {hard: {cpu: lots}}}`, nil, events.Failed, events.ReasonInvalid, "quantities"},
		{"a bad name", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a/b}}`, nil, events.Failed, events.ReasonInvalid, "a/b"},
		{"labels that are no map", `{apiVersion: v1, kind: ConfigMap, metadata: {name: x, labels: [a]}}`, nil, events.Failed, events.ReasonInvalid, "labels"},
		{"too large", configMap(strings.Repeat("x", 4<<20)), nil, events.Failed, events.ReasonInvalid, "limit"},
		{"a missing kind", `{apiVersion: example.com/v1, kind: Absent, metadata: {name: x}}`, nil, events.Delayed, events.ReasonMissingKind, "Absent.example.com"},
		{"a missing namespace", configMap("1"), func(c *events.Command) { c.Object.Namespace = "absent" }, events.Delayed, events.ReasonMissingNamespace, "absent"},
		{"no permission", configMap("1"), func(c *events.Command) { c.As = "system:serviceaccount:default:nobody" }, events.Delayed, events.ReasonForbidden, `cannot patch resource "configmaps"`},
	} {
		command := b.applyOf(test.manifest)
		if test.change != nil {
			test.change(&command)
		}
		got := b.execute(command, nil).Result
		if got.Outcome != test.outcome || got.Reason != test.reason || got.InDoubt || !strings.Contains(got.Message, test.mentions) {
			t.Errorf("%s: got %+v, want %s %s, mentioning %s", test.name, got, test.outcome, test.reason, test.mentions)
		}
	}
	b.want(b.next(events.VerbDelete, b.ref("example.com/v1", "Absent", "x"), "uid"), nil, events.Deleted)
}

func TestNothingIsMadeInATerminatingNamespace(t *testing.T) {
	b := newBench(t)
	b.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: lingering, finalizers: [example.com/keep]}}`)
	b.remove(b.ref("v1", "Namespace", b.instance.Namespace))
	b.eventually("a create is refused", func() bool {
		command := b.applyOf(configMap("1"))
		command.Object.Name = command.ID
		return b.execute(command, nil).Result.Reason == events.ReasonNamespaceTerminating
	})
}

func TestAnObjectIsReplacedOnlyIfItsReplacementWouldBeAccepted(t *testing.T) {
	b := newBench(t)
	frozen := func(data string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: child}, immutable: true, data: ` + data + `}`
	}
	create := b.applyOf(frozen(`{value: "1"}`))
	created := b.want(create, nil, events.Created)
	before := b.get(create.Object)
	replacing := func(manifest string) events.Command {
		command := b.updateOf(created, manifest)
		command.Desired.Replace = true
		return command
	}

	b.want(b.updateOf(created, frozen(`{value: "2"}`)), created.Object, events.Failed, events.ReasonInvalid)
	b.want(replacing(frozen(`{"bad key": "2"}`)), created.Object, events.Failed, events.ReasonInvalid)
	b.want(replacing(`{apiVersion: v1, kind: ConfigMap, metadata: {name: child, labels: {a: "b c"}}, immutable: true, data: {value: "1"}}`), created.Object, events.Failed, events.ReasonInvalid)
	b.pending = false
	b.want(replacing(frozen(`{value: "2"}`)), created.Object, events.Stale)
	b.wantUntouched(create.Object, before)

	b.pending = true
	created = b.want(replacing(frozen(`{value: "2"}`)), created.Object, events.Created)
	b.wantField(create.Object, "2", "data", "value")

	b.edit(create.Object, `{metadata: {finalizers: [example.com/keep]}}`)
	slow := replacing(frozen(`{value: "3"}`))
	b.want(slow, nil, events.Delayed, events.ReasonTerminating)
	b.edit(create.Object, `{metadata: {finalizers: null}}`)
	b.want(slow, nil, events.Created)
	b.wantField(create.Object, "3", "data", "value")
}

func TestEachWordingOfAnImmutableFieldLeadsToAReplacement(t *testing.T) {
	const pod = `template: {metadata: {labels: {a: b, c: d}}, spec: {containers: [{name: main, image: i}]}}`
	b := newBench(t)
	for _, test := range [][3]string{
		{`{apiVersion: apps/v1, kind: Deployment, metadata: {name: x}, spec: {replicas: 0, selector: {matchLabels: @}, ` + pod + `}}`, "{a: b}", "{c: d}"},
		{`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: x}, spec: {replicas: 0, serviceName: @, selector: {matchLabels: {a: b}}, ` + pod + `}}`, "one", "two"},
		{`{apiVersion: v1, kind: Service, metadata: {name: x}, spec: {clusterIP: @, ports: [{port: 80}]}}`, `""`, "None"},
		{`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: x}, roleRef: {kind: ClusterRole, name: @}}`, "view", "edit"},
		{`{apiVersion: batch/v1, kind: Job, metadata: {name: x}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: @}]}}}}`, "one", "two"},
	} {
		created := b.want(b.applyOf(strings.Replace(test[0], "@", test[1], 1)), nil, events.Created)
		replace := b.updateOf(created, strings.Replace(test[0], "@", test[2], 1))
		replace.Desired.Replace = true
		b.eventually(replace.Object.String()+" is replaced", func() bool {
			result := b.execute(replace, nil).Result
			if result.Outcome != events.Created && result.Outcome != events.Delayed {
				t.Fatalf("%s: %+v", replace.Object, result)
			}
			return result.Outcome == events.Created && result.UID != created.Result.UID
		})
	}
}

func TestAnApprovalToMakeAnObjectAnewDoesNotReplaceOneThatHasTurnedUp(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: child}, immutable: true, data: {value: "1"}}`)
	create.Desired.Confirm = true
	b.want(create, nil, events.Created)
	before := b.get(create.Object)
	anew := b.applyOf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: child}, immutable: true, data: {value: "2"}}`)
	anew.Desired.Confirm, anew.Desired.Replace, anew.Confirmed, anew.Anew = true, true, true, true
	b.want(anew, nil, events.Failed, events.ReasonHoldsData)
	b.wantUntouched(create.Object, before)
	anew.Anew = false
	b.want(anew, nil, events.Created)
}
