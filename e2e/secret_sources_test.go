package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestACopyFollowsItsSourceAndNothingElseMoves(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: login
      template:
        apiVersion: v1
        kind: Secret
        metadata: {name: login}
        stringData:
          password: ${randomSecret(24)}
          url: db://${self.spec.value}:${secretValue("source", "token")}
  plans:
    - name: update
      steps:
        - {name: ask, approve: {}}
        - {name: roll, apply: [login]}`)
	const source = `{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: rotated-first, other: x}}`
	original := k.Apply(source)
	w, login := k.ready("w", ""), k.Object("v1", "Secret", "login")
	password := k.value(login, "data.password")
	rotate := func(token, want string) {
		t.Helper()
		original.Patch(`{"stringData": {"token": "` + token + `"}}`)
		login.AwaitField("data.url", inBase64(want))
	}

	original.Patch(`{"metadata": {"labels": {"unread": "label"}}, "stringData": {"other": "unread key"}}`)
	rotate("rotated-second", "db://1:rotated-second")
	if rotations := servertest.Events[events.SourcesRotated](w.History()); len(rotations) != 1 {
		t.Errorf("one rotation was recorded as %v", rotations)
	}
	w.awaitRun(1, engine.Succeeded)

	w.set(`"value": "2"`)
	w.awaitWaiting("ask", events.ReasonApproval)
	rotate("rotated-third", "db://1:rotated-third")
	w.do(events.ActionApprove)
	login.AwaitField("data.url", inBase64("db://2:rotated-third"))

	original.Delete()
	original.AwaitGone()
	k.Apply(source)
	login.AwaitField("data.url", inBase64("db://2:rotated-first"))
	w.awaitRun(2, engine.Succeeded)
	if got := k.value(login, "data.password"); got != password {
		t.Error("the random value was drawn again")
	}
	streams := k.EveryMessage()
	for _, value := range []string{"rotated-first", "rotated-second", "rotated-third"} {
		if strings.Contains(streams, value) || strings.Contains(streams, inBase64(value)) {
			t.Errorf("%s is in the streams", value)
		}
	}
}

func init() {
	fleetTests["a copy follows its source in a target"] = func(_ *testing.T, f *fleetRig) {
		f.a.join()
		source := f.a.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: first}}`)
		f.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: copy-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Copy, spec: {value: string}}
  resources:
    - id: login
      targets: {selector: {matchLabels: {fleet: $NS}}}
      template: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: '${secretValue("source", "token")}'}}`)
		f.Apply(`{apiVersion: $GROUP/v1, kind: Copy, metadata: {name: one}, spec: {}}`).AwaitReady()
		source.Patch(`{"stringData": {"token": "second"}}`)
		f.a.Object("v1", "Secret", "login").AwaitField("data.token", inBase64("second"))
	}
}

func TestOtherPeoplesAnnotationsOnASecretStayOffTheBus(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	const quoting = `kapp.k14s.io/original: "part-of-a-value"`
	secret := func(name, labels string) servertest.Object {
		return k.Apply(`{apiVersion: v1, kind: Secret, stringData: {password: the-part-of-a-value-and-the-rest},
  metadata: {name: ` + name + `, labels: {` + labels + `}, annotations: {team: ` + name + `-team, ` + quoting + `}}}`)
	}
	secret("outside", "")
	secret("used", "")
	k.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: mirror-$NS}
spec:
  attachesTo: {apiVersion: v1, kind: Secret, selector: {matchLabels: {mirror: $NS}}}
  uses:
    - {id: used, ref: {apiVersion: v1, kind: Secret, name: used}}
  resources:
    - id: child
      template: {apiVersion: v1, kind: Secret, metadata: {name: child, annotations: {own: from-the-template}}}
    - id: report
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: report}
        data:
          self: '${"team" in self.metadata.annotations ? self.metadata.annotations["team"] : ""}'
          used: ${used.metadata.annotations["team"]}
          child: ${child.metadata.annotations[?"team"].orValue("none")}
          own: ${child.metadata.annotations.map(name, child.metadata.annotations[name]).filter(text, text.startsWith("from")).join()}
          all: '${"copy" in self.metadata.labels ? json.marshal([self.metadata.annotations, used.metadata.annotations]) : ""}'`)
	chosen := secret("chosen", "mirror: $NS")
	report := k.ConfigMap("report")
	report.AwaitField("data.self", "chosen-team")
	report.AwaitField("data.used", "used-team")
	k.Object("v1", "Secret", "child").Patch(`{"metadata": {"annotations": {"team": "child-team", "openshift.io/token-secret.value": "part-of-a-value"}}}`)
	report.AwaitField("data.child", "child-team")

	report.AwaitField("data.own", "from-the-template")

	chosen.Patch(`{"metadata": {"labels": {"copy": "all"}}}`)
	k.Eventually("a refusal to write hashes", func() error {
		failures := fmt.Sprint(servertest.Events[events.StepFailed](chosen.History()))
		return servertest.Equal("refused", strings.Contains(failures, "copies an annotation that someone else put on a Secret"), true)
	})
	report.AwaitField("data.all", "")
	streams := k.EveryMessage()
	if !strings.Contains(streams, `"name":"outside"`) {
		t.Error("the Secret outside the selector was not observed, so this proves nothing about it")
	}
	for _, text := range []string{"part-of-a-value", "outside-team"} {
		if strings.Contains(streams, text) {
			t.Errorf("%q is in the streams", text)
		}
	}
}

func TestUsesStayInTheInstancesNamespace(t *testing.T) {
	const body = `
  uses:
    - {id: home, ref: {apiVersion: v1, kind: Namespace, name: "${self.metadata.namespace}"}}
    - {id: settings, hold: true, optional: true, ref: {apiVersion: v1, kind: ConfigMap, namespace: "${self.spec.value}", name: settings}}
    - {id: other, optional: true, ref: {apiVersion: v1, kind: Namespace, name: "${self.spec.flag ? 'default' : self.metadata.namespace}"}}
  resources:
    - id: copy
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${self.metadata.name}-copy"}, data: {text: "${settings.data.text}"}}`
	k := sharedWidgets(t, body)
	elsewhere := k.Namespace(t)
	k.Cluster.Apply(t, elsewhere, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {text: theirs}}`)
	k.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {text: ours}}`)
	w := k.ready("w", "value: $NS")

	w.set(`"flag": true`)
	w.AwaitCondition("Stalled", "Namespace/default is cluster-scoped; set spec.otherNamespaces")
	w.set(`"flag": false, "value": "` + elsewhere + `"`)
	w.AwaitCondition("Stalled", "not the instance's; set spec.otherNamespaces")
	if theirs := k.ConfigMap("settings").In(elsewhere).Get(); len(theirs.GetFinalizers()) > 0 {
		t.Errorf("the other namespace's ConfigMap is held: %v", theirs.GetFinalizers())
	}
	w.configMap("copy").AwaitField("data.text", "ours")

	k.define(body + "\n  otherNamespaces: true")
	w.configMap("copy").AwaitField("data.text", "theirs")
}
