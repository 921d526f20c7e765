package workflow

import (
	"testing"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func FuzzWorkflow(f *testing.F) {
	f.Add(database)
	f.Add(workflowWithInput("${peers.map(p, p.data)}"))
	f.Fuzz(func(t *testing.T, text string) {
		documents, _ := document.Parse("f.yaml", []byte(text))
		for _, doc := range documents {
			revision, problems := Compile(doc, Schemas{})
			if (revision == nil) != (problems.Errors() != nil) {
				t.Fatalf("revision %v with problems %v", revision, problems)
			}
			if revision == nil {
				continue
			}
			if loaded, err := Load(revision.Bytes()); err != nil || loaded.Hash != revision.Hash {
				t.Fatalf("the revision cannot be restored: %v", err)
			}
			revision.CRD()
		}
	})
}
