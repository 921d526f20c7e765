package e2e

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/internal/helm/helmtest"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestAChartsDerivedSecretsLastAndItsChecksumsAreKeyed(t *testing.T) {
	repository := helmtest.Repository(t, helmtest.Package(t, helmtest.Files{"templates/all.yaml": `
{{- if .Values.shift }}{{ $_ := randAlpha 11 }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: w-login}
stringData:
  plain: {{ randAlphaNum 16 | quote }}
  hashed: {{ randAlphaNum 20 | sha256sum | trunc 32 | quote }}
  key: {{ genPrivateKey "ecdsa" | quote }}
  token: {{ .Values.token }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: w-config
  annotations:
    secret: {{ sha256sum .Values.token | quote }}
    short: {{ sha256sum .Values.token | trunc 12 | quote }}
    public: {{ sha256sum "public" | quote }}
    restart: {{ randAlphaNum 10 | lower | quote }}
data: {value: {{ .Values.value | quote }}}`}))
	k := sharedWidgets(t, `
  resources:
    - id: db
      chart:
        repository: `+repository.URL+`
        name: demo
        version: 1.0.0
        values: {value: "${self.spec.value}", shift: "${self.spec.flag}", token: "${secretValue('source', 'token')}"}`)
	source := k.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: source}, stringData: {token: weak-1234}}`)
	w := k.ready("w", "")
	generated := func() string { return w.login("plain") + " " + w.login("hashed") + " " + w.login("key") }
	annotation := func(name string) string { return k.value(w.configMap("config"), "metadata.annotations."+name) }
	sum := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	first, checksum, restart := generated(), annotation("secret"), annotation("restart")

	w.set(`"value": "2"`)
	w.AwaitReady()
	if generated() != first || annotation("secret") != checksum || annotation("restart") == restart {
		t.Errorf("an upgrade turned %q into %q, checksum %s into %s, and restart %s into %s", first, generated(), checksum, annotation("secret"), restart, annotation("restart"))
	}
	if annotation("public") != sum("public") || len(checksum) != 64 || strings.Contains(k.EveryMessage(), sum("weak-1234")[:12]) {
		t.Errorf("the checksums are %s, %s and %s", annotation("public"), checksum, annotation("short"))
	}

	source.Patch(`{"stringData": {"token": "weak-5678"}}`)
	k.Eventually("the checksum to follow the password", func() error {
		if annotation("secret") == checksum {
			return fmt.Errorf("it is still %s", checksum)
		}
		return nil
	})
	w.AwaitReady()

	w.set(`"flag": true`)
	w.AwaitCondition("Reconciling", "would get a new generated value hashed")
	if generated() != first {
		t.Errorf("%q became %q with no approval", first, generated())
	}
}

func TestAnOperatorsChartReadsTheClusterAndKeepsItsInjectedCABundle(t *testing.T) {
	repository := helmtest.Repository(t, helmtest.Package(t, helmtest.Files{"templates/all.yaml": `
{{- if not (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}{{ fail "there is no cluster" }}{{ end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: {{ .Values.name }}, labels: {value: {{ .Values.value | quote }}}}
webhooks:
  - {name: none.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: "", service: {name: none, namespace: none}}}`}))
	k := sharedWidgets(t, `
  otherNamespaces: true
  resources:
    - {id: app, chart: {repository: "`+repository.URL+`", name: demo, version: 1.0.0, values: {name: $NS, value: "${self.spec.value}"}}}`)
	w := k.ready("w", "")
	k.Kubectl(t, "patch", "validatingwebhookconfiguration", k.NS, "-p", `{"webhooks": [{"name": "none.example.com", "clientConfig": {"caBundle": "Y2E="}}]}`)
	w.set(`"value": "2"`)
	w.AwaitReady()
	k.wantValue(k.Object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", k.NS), "webhooks.0.clientConfig.caBundle", "Y2E=")

	t.Log("a namesake in another namespace is told whose the object is")
	namesake := k.Apply(`{apiVersion: $GROUP/v1, kind: Widget, metadata: {name: w, namespace: ` + k.Namespace(t) + `}, spec: {}}`)
	namesake.AwaitCondition("Stalled", "it belongs to Widget/w in namespace "+k.NS)
}

func TestAChartsEmptySectionsAreLeftOutOfItsCustomObjects(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	repository := helmtest.Repository(t, helmtest.Package(t, helmtest.Files{
		"crds/gadget.yaml": k.Expand(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.$GROUP}
spec:
  group: $GROUP
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
        section: {type: object, properties: {size: {type: integer}}}, values: {type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}}`),
		"templates/gadget.yaml": k.Expand(`{apiVersion: $GROUP/v1, kind: Gadget, metadata: {name: w}, spec: {section: null, values: {unset: null}}}`),
	}))
	k.define(`
  otherNamespaces: true
  resources:
    - {id: app, chart: {repository: "` + repository.URL + `", name: demo, version: 1.0.0}}`)
	k.ready("w", "")
	k.wantValue(k.Object(k.Group+"/v1", "Gadget", "w"), "spec", "map[values:map[unset:<nil>]]")
}
