package executor_test

import (
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

func TestConditionsAreWaitedForWhereACRDDeclaresThem(t *testing.T) {
	b := newBench(t)
	const waiting = "waiting: its controller has not yet written any conditions; if it never does, give the resource a readyWhen"
	for _, test := range []struct{ plural, kind, status, want string }{
		{"pledges", "Pledge", "conditions: {type: array, items: {type: object}}", waiting},
		{"memos", "Memo", "phase: {type: string}", "ready"},
	} {
		b.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ` + test.plural + `.conditions.example.com}, spec: {
      group: conditions.example.com, scope: Namespaced, names: {plural: ` + test.plural + `, kind: ` + test.kind + `}, versions: [{name: v1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object, properties: {status: {type: object, properties: {` + test.status + `}}}}}}]}}`)
		ref, object := events.Ref{Group: "conditions.example.com", Kind: test.kind}, map[string]any{"apiVersion": "conditions.example.com/v1"}
		// An account that may not read CRDs, as an agent's may not, goes by the published schema.
		for _, user := range []string{"", "system:serviceaccount:default:nobody"} {
			b.eventually(test.kind+" is "+test.want+" to "+user, func() bool {
				judge := executor.Executor{Cluster: b.cluster.As(user)}
				verdict, err := judge.Judge(b.ctx, ref, object, "")
				return err == nil && describe(verdict) == test.want
			})
		}
	}
}
