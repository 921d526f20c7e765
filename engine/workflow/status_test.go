package workflow

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAStatusFieldThatFailsIsToldFromOneWithNoValue(t *testing.T) {
	revision := compiled(t, header+definesApp+`    status:
      name: ${self.spec.name}
      early: ${server.status.readyReplicas + 1}
      leftOut: ${size(ingress.status.hosts)}
      leftOutPlain: ${ingress.status.hosts}
      text: http://${self.spec.?free.?host}
      before: ${previous.spec.name}
      nested: {share: "${10 / self.spec.replicas}", fixed: here}
  resources:
    - {id: server, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: server}}}
    - {id: ingress, when: "${false}", template: {apiVersion: example.com/v1, kind: Route, metadata: {name: server}}}
`)
	for _, test := range []struct{ spec, want, failure string }{
		{"{name: a, replicas: 5}", "{name: a, nested: {share: 2, fixed: here}}", ""},
		{"{name: a, replicas: 0}", "{name: a, nested: {fixed: here}}", "status.nested.share: ${10 / self.spec.replicas}: division by zero"},
		{"{name: " + strings.Repeat("x", maxStatusBytes) + ", replicas: 5}", "{nested: {share: 2, fixed: here}}", "status.name: it takes the status fields over their limit of 512 KiB"},
	} {
		fields, err := revision.Status(scopeOf(tree(t, "{server: {}, ingress: null, previous: null, self: {spec: "+test.spec+"}}")))
		if diff := cmp.Diff(tree(t, test.want), fields); diff != "" {
			t.Errorf("%.40s: %.400s", test.spec, diff)
		}
		if test.failure != "" {
			wantError(t, err, test.failure)
		} else if err != nil {
			t.Errorf("%s: %v", test.spec, err)
		}
	}
}
