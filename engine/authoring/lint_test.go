package authoring_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	shopWorkflow = `apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: shop}
spec:
  defines: {group: example.com, version: v1, kind: Shop}
  resources:
    - {id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}}
    - {id: b, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}}}
  plans:
    - name: deploy
      steps: [{name: both, apply: [a, b]}, {name: tell, call: {handler: announce}}]
`
	shopInstance = "apiVersion: example.com/v1\nkind: Shop\nmetadata: {name: one}\n"
)

func piped(t *testing.T, documents ...string) []document.Document {
	t.Helper()
	files, err := authoring.ReadFiles([]string{"-"}, strings.NewReader(strings.Join(documents, "---\n")))
	if err != nil {
		t.Fatal(err)
	}
	parsed, problems := authoring.Parse(files)
	if problems != nil {
		t.Fatal(problems)
	}
	return parsed
}

func TestJoinedFilesMayEachHaveAByteOrderMark(t *testing.T) {
	bundle := authoring.Lint(piped(t, "\ufeff"+shopInstance, "\ufeff"+shopWorkflow), nil)
	if problems := bundle.Problems.Errors(); problems != nil || len(bundle.Revisions) != 1 {
		t.Errorf("%d workflows, and %v", len(bundle.Revisions), problems)
	}
}

func TestAMistypedInstanceIsAWarning(t *testing.T) {
	for _, test := range []struct {
		kind  kube.Kind
		warns bool
	}{
		{kube.Kind{Group: "example.com", Version: "v1", Kind: "Shop"}, false},
		{kube.Kind{Group: "example.com", Version: "v2", Kind: "Shop"}, true},
		{kube.Kind{Group: "example.com", Version: "v1", Kind: "Shopp"}, true},
		{kube.Kind{Group: "example.org", Version: "v1", Kind: "Shop"}, false},
	} {
		documents := piped(t, shopWorkflow, "{apiVersion: "+test.kind.APIVersion()+", kind: "+test.kind.Kind+", metadata: {name: one}}")
		warns := func(known workflow.Schemas) bool {
			return slices.ContainsFunc(authoring.Lint(documents, known).Problems, func(problem document.Problem) bool {
				return problem.Warning && strings.HasSuffix(problem.Message, "the files define example.com/v1 Shop")
			})
		}
		if got := warns(nil); got != test.warns {
			t.Errorf("%s: warned is %t", test.kind, got)
		}
		if test.warns && (warns(workflow.Schemas{test.kind: {}}) || !slices.Contains(authoring.Kinds(documents), test.kind)) {
			t.Errorf("%s: a cluster that has the kind cannot settle the warning", test.kind)
		}
	}
}

func TestARenderingNamesItsInstanceAndSubjectsAsData(t *testing.T) {
	renderings, err := authoring.Lint(piped(t, shopWorkflow, shopInstance), nil).Render(authoring.RenderOptions{Plan: "deploy", Namespace: "web"})
	if err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(renderings)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`"instance":{"group":"example.com","version":"v1","kind":"Shop","namespace":"web","name":"one"}`,
		`"resources":["a","b"]`, `"handler":"announce"`,
	} {
		if !strings.Contains(string(data), want) {
			t.Errorf("%s lacks %s", data, want)
		}
	}
}
