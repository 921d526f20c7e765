package executor_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

const emptySecret = `{apiVersion: v1, kind: Secret, metadata: {name: login}}`

func withFields(command events.Command, fields ...events.SecretField) events.Command {
	command.Desired.Secrets = fields
	return command
}

func field(key string, parts ...events.SecretPart) events.SecretField {
	return events.SecretField{Key: key, Parts: parts}
}

var password = field("password", events.SecretPart{Random: 24})

func (b *bench) secretValue(ref events.Ref, key string) string {
	b.Helper()
	encoded, _ := b.field(ref, "data", key).(string)
	value, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		b.Fatal(err)
	}
	return string(value)
}

func wantHidden(t *testing.T, report executor.Report, value string) {
	t.Helper()
	text, _ := json.Marshal(report)
	for _, form := range []string{value, base64.RawStdEncoding.EncodeToString([]byte(value)), fmt.Sprintf("%x", value)} {
		if strings.Contains(string(text), form) {
			t.Errorf("the report holds %q: %s", form, text)
		}
	}
}

func TestARandomValueIsKeptThroughUpdateReplacementAndAdoption(t *testing.T) {
	b := newBench(t)
	create := withFields(b.applyOf(emptySecret), password)
	ref := create.Object
	created := b.want(create, nil, events.Created)
	b.wantRequests("apply")
	first := b.secretValue(ref, "password")
	if !regexp.MustCompile(`^[A-Za-z0-9]{24}$`).MatchString(first) {
		t.Fatalf("the value is %q", first)
	}
	wantHidden(t, created, first)

	b.want(create, nil, events.Created)
	b.want(withFields(b.updateOf(created, emptySecret), password), created.Object, events.Unchanged)
	const retyped = `{apiVersion: v1, kind: Secret, metadata: {name: login}, type: example.com/other}`
	replace := withFields(b.updateOf(created, retyped), password)
	replace.Desired.Replace = true
	b.want(replace, nil, events.Created)

	next := b.successor()
	adopt := withFields(next.applyOf(retyped), password)
	refused := next.want(adopt, nil, events.Delayed, events.ReasonOwnedByOther)
	wantHidden(t, refused, first)
	adopt.Adopt = refused.Result.Occupant
	next.want(adopt, refused.Object, events.Configured)
	if last := b.secretValue(ref, "password"); last != first {
		t.Errorf("the value went from %q to %q", first, last)
	}
}

func TestSecretValuesAreJoinedFromTheirParts(t *testing.T) {
	b := newBench(t)
	url := field("url",
		events.SecretPart{Secret: "login", Key: "user"}, events.SecretPart{Text: ":"},
		events.SecretPart{Secret: "login", Key: "password"}, events.SecretPart{Text: "@"},
		events.SecretPart{Secret: "source", Key: "host"})
	command := withFields(b.applyOf(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: ann}}`), url, password)
	b.want(command, nil, events.Delayed, events.ReasonMissingSecret)
	b.create(`{apiVersion: v1, kind: Secret, metadata: {name: source}}`)
	b.want(command, nil, events.Delayed, events.ReasonMissingSecret)
	b.edit(b.ref("v1", "Secret", "source"), `{stringData: {host: db}}`)

	impersonated := command
	impersonated.As = "system:serviceaccount:default:nobody"
	if got := b.want(impersonated, nil, events.Delayed, events.ReasonForbidden).Result.Message; got != `cannot get Secret/source for it: the user cannot get resource "secrets"` {
		t.Errorf("message: %s", got)
	}

	created := b.want(command, nil, events.Created)
	if got, want := b.secretValue(command.Object, "url"), "ann:"+b.secretValue(command.Object, "password")+"@db"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	b.want(withFields(b.updateOf(created, emptySecret), password), nil, events.Configured)
	b.wantField(command.Object, nil, "data", "user")

	circular := withFields(b.updateOf(created, emptySecret), field("a", events.SecretPart{Secret: "login", Key: "b"}), field("b", events.SecretPart{Secret: "login", Key: "a"}))
	b.want(circular, nil, events.Failed, events.ReasonInvalid)
}

func TestAnIgnoredSecretValueIsNotOverwrittenByItsHash(t *testing.T) {
	b := newBench(t)
	created := b.want(b.applyOf(`{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: first}}`), nil, events.Created)
	update := b.updateOf(created, `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {token: second}}`)
	update.Desired.Ignore = [][]string{{"stringData", "token"}}
	b.want(update, created.Object, events.Unchanged)
	if got := b.secretValue(update.Object, "token"); got != "first" {
		t.Errorf("the token is %q", got)
	}
}

func TestARefusalNeverRepeatsASecretsValue(t *testing.T) {
	const value = "correct-horse-battery"
	b := newBench(t)
	b.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: quoting}, spec: {
    matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets], resourceNames: [quoted]}]},
    validations: [{expression: "false", messageExpression: "'refused: ' + string(object.data.key)"}]}}`)
	b.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: quoting}, spec: {policyName: quoting, validationActions: [Deny]}}`)
	quoted := b.applyOf(`{apiVersion: v1, kind: Secret, metadata: {name: quoted}, stringData: {key: ` + value + `}}`)
	body := toJSON(t, `{apiVersion: v1, kind: Secret, metadata: {name: quoted}, stringData: {key: `+value+`}}`)
	b.eventually("the server quotes the value", func() bool {
		_, err := b.cluster.Create(b.ctx, nameOf(quoted.Object), body, true)
		return err != nil && strings.Contains(err.Error(), base64.RawStdEncoding.EncodeToString([]byte(value)))
	})
	wantHidden(t, b.want(quoted, nil, events.Failed, events.ReasonInvalid), value)

	for manifest, mentions := range map[string]string{
		`type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: ` + value + `}`: "data[.dockerconfigjson] is invalid",
		`type: kubernetes.io/tls, stringData: {tls.key: ` + value + `}`:                        "data[tls.crt] is required",
		`data: {key: ` + value + `}`:         "data[key] is not base64",
		`stringData: {key: [` + value + `]}`: "stringData[key] must be a string",
		`immutable: ` + value:                "withheld",
	} {
		report := b.want(b.applyOf(`{apiVersion: v1, kind: Secret, metadata: {name: bad}, `+manifest+`}`), nil, events.Failed, events.ReasonInvalid)
		wantHidden(t, report, value)
		if !strings.Contains(report.Result.Message, mentions) {
			t.Errorf("%q does not mention %q", report.Result.Message, mentions)
		}
	}
}
