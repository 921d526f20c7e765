package workflow

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestARenamedWorkflowHasItsOldRevisionUnderItsOldName(t *testing.T) {
	old := compiled(t, header+definesApp)
	renamed := compiled(t, strings.Replace(header, "name: "+old.Name, "name: other", 1)+definesApp+"  formerly: ["+old.Name+"]\n")
	back, err := renamed.Named(old.Name)
	if err != nil || renamed.Hash == old.Hash || back.Hash != old.Hash {
		t.Errorf("revision %s is %s when renamed, and then %+v (%v)", old.Hash, renamed.Hash, back, err)
	}
}

func TestAFieldIsRenamedAtAnyDepthAndBack(t *testing.T) {
	revision := func(field string) *Revision {
		return compiled(t, header+`  defines: {group: example.com, version: v1, kind: App, types: {Disk: {`+field+`}}, spec: {disks: "[]Disk", named: "map[string]Disk"}}`)
	}
	old, renamed := revision("size: string | default=small"), revision("storage: string | default=small formerly=size")
	const written = `spec: {disks: [{size: a}, {storage: b}, {size: c, storage: d}, {}], named: {logs: {storage: e}}}`
	const want = `spec: {disks: [{F: a}, {F: b}, {F: d}, {F: small}], named: {logs: {F: e}}}`
	for name, seenBy := range map[string]*Revision{"storage": renamed, "size": old} {
		instance := tree(t, written)
		seenBy.Recall(renamed, instance, nil)
		seenBy.Conform(instance)
		if diff := cmp.Diff(tree(t, strings.ReplaceAll(want, "F", name)), instance); diff != "" {
			t.Errorf("as %s (-want +got):\n%s", name, diff)
		}
	}
}
