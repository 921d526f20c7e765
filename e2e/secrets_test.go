package e2e

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestSecretValuesStayInTheCluster(t *testing.T) {
	k := sharedWidgets(t, `
  resources:
    - id: login
      template:
        apiVersion: v1
        kind: Secret
        metadata: {name: login}
        stringData:
          password: ${randomSecret(24)}
          url: db://${self.spec.value}:${secretValue("source", "token")}@host
    - id: refused
      when: ${self.spec.flag}
      template:
        apiVersion: v1
        kind: Secret
        metadata: {name: refused, labels: {quote: $NS}}
        stringData: {token: '${secretValue("source", "token")}'}`)
	const token = "tok-5f1c9e77d2b8"
	login := k.Object("v1", "Secret", "login")
	read := func(key string) string {
		value, _ := base64.StdEncoding.DecodeString(k.value(login, "data."+key))
		return string(value)
	}
	w := k.create("w", "")
	w.awaitWaiting("login", events.ReasonMissingSecret)
	k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: ` + token + `}}`)
	w.AwaitReady()
	password := read("password")
	w.set(`"value": "2"`)
	w.AwaitReady()
	if len(password) != 24 || read("password") != password || read("url") != "db://2:"+token+"@host" {
		t.Errorf("the password went from %q to %q, and the url is %q", password, read("password"), read("url"))
	}
	url := k.value(login, "data.url")
	login.Patch(`{"stringData": {"url": "by hand"}}`)
	login.AwaitField("data.url", url)

	k.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: $NS}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {quote: $NS}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]
  validations: [{expression: "false", messageExpression: "'weak token ' + string(object.data.token)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: $NS}
spec: {policyName: $NS, validationActions: [Deny]}`)
	encoded := base64.StdEncoding.EncodeToString([]byte(token))
	k.Eventually("the API server to quote a Secret", func() error {
		probe := k.Expand(`{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: $NS, labels: {quote: $NS}}, stringData: {token: ` + token + `}}`)
		_, err := k.TryKubectl(probe, "create", "--dry-run=server", "-f", "-")
		if err != nil && (strings.Contains(err.Error(), token) || strings.Contains(err.Error(), encoded)) {
			return nil
		}
		return errors.Join(errors.New("it does not"), err)
	})
	w.set(`"flag": true`)
	w.AwaitCondition("Stalled", "Secret/refused")

	places := map[string]string{
		"the log": k.Log(), "the streams": k.EveryMessage(),
		"an Event or the status": k.Kubectl(t, "get", "events,widgets."+k.Group, "-n", k.NS, "-o", "json"),
	}
	for place, text := range places {
		if !strings.Contains(text, "Secret/refused") {
			t.Errorf("%s does not tell of the refusal", place)
		}
		for _, secret := range []string{token, encoded, password, k.value(login, "data.password"), url} {
			if strings.Contains(text, secret) {
				t.Errorf("%q is in %s", secret, place)
			}
		}
	}
}
