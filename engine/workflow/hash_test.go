package workflow

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestHashIgnoresHowAWorkflowIsSaved(t *testing.T) {
	text := header + definesApp + `  resources:
    - id: config
      timeout:
      template: {apiVersion: v1, kind: Thing, metadata: {name: "é😀/"}, spec: {weight: 2.0, enabled: yes}}
`
	want := compiled(t, text).Hash
	indented, err := json.MarshalIndent(tree(t, text), "", "\t")
	if err != nil {
		t.Fatal(err)
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, saved := range map[string]string{
		"CRLF":            strings.ReplaceAll(text, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + text,
		"UTF-16":          string(wide),
		"empty documents": "# top\n---\n---\n" + text + "---\n# end\n",
		"JSON":            string(indented),
		"JSON in ASCII":   strings.Replace(string(indented), "é😀/", `\u00e9\ud83d\ude00\/`, 1),
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + string(indented) + `]}`,
		"from a cluster":  strings.Replace(text, "{name: app}", "{name: app, uid: u, labels: {a: b}}\nstatus: {hash: x}", 1),
	} {
		t.Run(name, func(t *testing.T) {
			if got := compiled(t, saved).Hash; got != want {
				t.Errorf("hash %s, want %s", got, want)
			}
		})
	}
	for _, change := range [][2]string{{"name: app", "name: other"}, {"2.0", "2.5"}} {
		if compiled(t, strings.Replace(text, change[0], change[1], 1)).Hash == want {
			t.Errorf("changing %q left the hash as it was", change[0])
		}
	}
}

// A stored history names its revision by this hash, so it may never change.
func TestHashIsStable(t *testing.T) {
	revision := compiled(t, header+"  attachesTo: {kind: Pod, apiVersion: v1}\n")
	const stored = `{"apiVersion":"reckon.dev/v1alpha1","kind":"Workflow","metadata":{"name":"app"},"spec":{"attachesTo":{"apiVersion":"v1","kind":"Pod"}}}`
	if string(revision.Bytes()) != stored || revision.Hash != "9e6aa7e3fadb36b8" {
		t.Errorf("got %s with hash %s", revision.Bytes(), revision.Hash)
	}
}

func TestTheRolloutPolicyIsNoPartOfTheRevision(t *testing.T) {
	plain := compiled(t, header+definesApp)
	paced := compiled(t, header+definesApp+"  rollout: {waves: [{size: 100%}], maxFailures: 2}\n")
	if paced.Hash != plain.Hash || string(paced.Bytes()) != string(plain.Bytes()) {
		t.Errorf("the revision is %s %s, and without the policy %s %s", paced.Hash, paced.Bytes(), plain.Hash, plain.Bytes())
	}
}
