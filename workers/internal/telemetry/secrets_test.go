package telemetry_test

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/workers/internal/telemetry"
	"github.com/reckon-dev/reckon/workers/server"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

const login = `
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: login}
spec:
  defines: {group: $GROUP, version: v1, kind: Login, spec: {text: string}}
  resources:
    - id: drawn
      template: {apiVersion: v1, kind: Secret, metadata: {name: drawn}, stringData: {password: "${randomSecret(24)}"}}
    - id: refused
      after: [drawn]
      template:
        apiVersion: v1
        kind: Secret
        metadata: {name: refused, labels: {quote: "true"}}
        stringData: {token: '${secretValue("source", "token")}'}
`

const quotingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: quote}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {quote: "true"}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]
  validations: [{expression: "false", messageExpression: "'weak token ' + string(object.data.token)"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: quote}
spec: {policyName: quote, validationActions: [Deny]}
`

func TestASecretThatTheAPIServerQuotesIsInNoSpanOrMetric(t *testing.T) {
	const token = "tok-5f1c9e77d2b8"
	encode := func(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) }
	r, rig := receive(t, "http/protobuf"), servertest.Isolated(t, devcluster.Options{NoStandIn: true})
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	tracing := startTracing(t)
	metrics := telemetry.NewMetrics("test")
	server := rig.Start(func(config *server.Config) { config.Metrics, config.Tracing = metrics, tracing })
	rig.Apply(quotingPolicy)
	rig.Eventually("the API server to quote a Secret", func() error {
		probe := `{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: default, labels: {quote: "true"}}, stringData: {token: ` + token + `}}`
		_, err := rig.TryKubectl(probe, "create", "--dry-run=server", "-f", "-")
		if err != nil && (strings.Contains(err.Error(), token) || strings.Contains(err.Error(), encode(token))) {
			return nil
		}
		return errors.Join(errors.New("it does not"), err)
	})
	rig.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: ` + token + `}}`)
	rig.Apply(login)
	rig.Apply(`{apiVersion: $GROUP/v1, kind: Login, metadata: {name: one}, spec: {text: one}}`).AwaitCondition("Stalled", "Secret/refused")
	for _, path := range []string{"command apply > get Secret", "command apply > apply Secret", "observe Login > decide > run deploy"} {
		rig.Eventually(path, func() error { return r.has("", path) })
	}
	told := scrape(t, metrics)
	server.Stop()
	tracing.Stop(t.Context())

	refusals := 0
	for _, span := range r.spans() {
		if strings.Contains(span.GetStatus().GetMessage(), "cannot apply it") {
			refusals++
		}
		whole, err := proto.Marshal(span)
		must(t, err)
		told += string(whole)
	}
	if refusals < 3 {
		t.Errorf("%d spans tell of the refusal, want the command's, the step's and the run's", refusals)
	}
	password, err := base64.StdEncoding.DecodeString(rig.Kubectl(t, "get", "secret", "drawn", "-n", rig.NS, "-o", "jsonpath={.data.password}"))
	must(t, err)
	for _, secret := range []string{token, encode(token), string(password), encode(string(password))} {
		if strings.Contains(told, secret) {
			t.Errorf("%q is in a span or a metric", secret)
		}
	}
}
