package schemas_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

func TestBuiltinSchemasAgreeWithAnAPIServer(t *testing.T) {
	client, err := kubeclient.New(clustertest.Shared(t).Config())
	if err != nil {
		t.Fatal(err)
	}
	builtin := schemas.Builtin()
	// These are parts of other kinds, or are never served.
	kinds := slices.DeleteFunc(slices.Collect(maps.Keys(builtin)), func(k kube.Kind) bool { return k.Kind == "Scale" || k.Kind == "Eviction" })
	published, err := schemas.FromCluster(t.Context(), client, append(kinds, kube.Kind{Group: "example.com", Version: "v1", Kind: "Absent"}))
	if err != nil || len(published) < 50 {
		t.Fatalf("got %d schemas and %v", len(published), err)
	}
	for kind, theirs := range published {
		if ours := builtin[kind]; ours == nil || ours.ClusterScoped != theirs.ClusterScoped {
			t.Errorf("%s: the scopes differ", kind)
		} else {
			compare(t, kind.String(), ours, theirs)
		}
	}
}

// compare lets either side have fields that the other lacks, if it has most: the server may be of another release.
func compare(t *testing.T, path string, ours, theirs *schema.Schema) {
	t.Helper()
	if ours == nil || theirs == nil || theirs.Type == "" || ours.Type == "" && !ours.IntOrString {
		return
	}
	if ours.Type != theirs.Type {
		t.Errorf("%s is %q, and the server says %q", path, ours.Type, theirs.Type)
	}
	compare(t, path+"[*]", ours.Items, theirs.Items)
	compare(t, path+"[*]", ours.AdditionalProperties, theirs.AdditionalProperties)
	var lacking []string
	for name, property := range theirs.Properties {
		if ours.Properties[name] == nil {
			lacking = append(lacking, name)
		}
		compare(t, path+"."+name, ours.Properties[name], property)
	}
	if len(lacking) > 1 {
		t.Errorf("%s lacks %v", path, lacking)
	}
}

func TestPublishedSchemasCheckAWorkflow(t *testing.T) {
	cluster := clustertest.Shared(t)
	client, err := kubeclient.New(cluster.Config())
	if err != nil {
		t.Fatal(err)
	}
	cluster.Apply(t, "", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: quorums.schemas.test}
spec:
  group: schemas.test
  scope: Cluster
  names: {kind: Quorum, plural: quorums}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {members: {type: integer, enum: [1, 3, 5]}}}}}
`)
	quorum := kube.Kind{Group: "schemas.test", Version: "v1", Kind: "Quorum"}
	var known workflow.Schemas
	clustertest.Eventually(t, "the schema to be published", func() error {
		known = schemas.Published(t.Context(), client, []kube.Kind{{Group: "absent.test", Version: "v1", Kind: "Thing"}, quorum})
		if len(known) != 1 || known[quorum] == nil || !known[quorum].ClusterScoped {
			return fmt.Errorf("got %v", known)
		}
		return nil
	})
	for members, allowed := range map[string]bool{"3": true, "2": false, "three": false} {
		documents, err := document.Parse("store.yaml", []byte(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: store}
spec:
  defines: {group: schemas.test, version: v1, kind: Store}
  resources:
    - id: quorum
      template: {apiVersion: schemas.test/v1, kind: Quorum, metadata: {name: "${self.metadata.name}"}, spec: {members: `+members+`}}
`))
		if err != nil {
			t.Fatal(err)
		}
		if _, problems := workflow.Compile(documents[0], known); allowed != (len(problems.Errors()) == 0) {
			t.Errorf("with %s members, the problems are: %v", members, problems)
		}
	}
}
