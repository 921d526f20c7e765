package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/authoring/kro"
	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// Two folders define one kind, so each has the cluster to itself in turn.
func TestImportedKroDefinitionsReachReady(t *testing.T) {
	t.Parallel()
	instances, _ := filepath.Glob("../../shared/corpus/kro/*/*instance.yaml")
	if len(instances) == 0 {
		t.Skip("there is no corpus of kro definitions beside the repository")
	}
	rig := servertest.Isolated(t, devcluster.Options{})
	rig.Start()
	for _, path := range instances {
		files, err := authoring.ReadFiles([]string{filepath.Dir(path)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		workflows, problems := kro.Import(files, kro.Options{Schemas: schemas.Builtin()})
		if workflows == nil {
			t.Fatalf("importing %s: %v", filepath.Dir(path), problems)
		}
		rig.Apply(string(workflows))
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		instance := rig.Apply(string(text))
		instance.AwaitReady()

		instance.Delete()
		instance.AwaitGone()
		rig.Kubectl(t, "delete", "workflows", "--all")
		for name := range strings.FieldsSeq(rig.Kubectl(t, "get", "crds", "-o", "name")) {
			if strings.HasSuffix(name, ".kro.run") {
				rig.Kubectl(t, "delete", name)
			}
		}
	}
}
