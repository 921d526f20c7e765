package story

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// eventTypes reads the events package's source, so that a new type cannot be missed. It gives their stored names.
func eventTypes(t *testing.T) []string {
	t.Helper()
	files, _ := filepath.Glob("../../events/*.go")
	var names []string
	stored := map[string]string{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(node ast.Node) bool {
			if row, ok := node.(*ast.KeyValueExpr); ok && filepath.Base(name) == "types.go" {
				stored[strings.TrimSuffix(types.ExprString(row.Value), "{}")] = strings.Trim(types.ExprString(row.Key), `"`)
			}
			if spec, ok := node.(*ast.TypeSpec); ok {
				if fields, ok := spec.Type.(*ast.StructType); ok && slices.ContainsFunc(fields.Fields.List, func(field *ast.Field) bool {
					embedded, ok := field.Type.(*ast.Ident)
					return ok && embedded.Name == "event"
				}) {
					names = append(names, spec.Name.Name)
				}
			}
			return true
		})
	}
	if !slices.Contains(names, "RunStarted") || !slices.Contains(names, "Ended") {
		t.Fatalf("the event types were not found, only %v", names)
	}
	for i, name := range names {
		if stored[name] == "" {
			t.Fatalf("%s has no stored name in events/types.go", name)
		}
		names[i] = stored[name]
	}
	return names
}

func TestEveryEventTypeHasWords(t *testing.T) {
	for _, name := range eventTypes(t) {
		var list events.List
		if err := json.Unmarshal([]byte(`[{"type":"`+name+`"}]`), &list); err != nil {
			t.Fatal(err)
		}
		line := Record(&engine.State{}, events.Record{Decisions: list})[0]
		if line.Text == "" || strings.Contains(line.Text, "%!") || line.Type != name {
			t.Errorf("%s is told as %+v", name, line)
		}
	}
}

func TestFieldsNameWhatDiffers(t *testing.T) {
	got := Fields("",
		[]byte(`{"spec":{"image":"a","ports":[80,81],"gone":true,"big":9007199254740993,"tags":["x"]}}`),
		[]byte(`{"spec":{"image":"b","ports":[80,82],"new":{"k":1},"big":9007199254740992,"tags":[]}}`))
	want := []string{
		"spec.big: 9007199254740993 -> 9007199254740992", "spec.gone: true -> none", `spec.image: "a" -> "b"`,
		"spec.new.k: none -> 1", "spec.ports[1]: 81 -> 82", `spec.tags: ["x"] -> []`,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnEditOfALongValueIsShownWhereItIs(t *testing.T) {
	start := `"` + strings.Repeat("é", 500)
	near := "…" + strings.Repeat("é", 30)
	for _, c := range []struct{ before, after, want string }{
		{start + `old"`, start + `new"`, near + `old" -> ` + near + `new"`},
		{start + `"`, start + strings.Repeat("x", 500) + `"`, near + `" -> ` + near + strings.Repeat("x", 89) + "…"},
	} {
		if diff := cmp.Diff([]string{"text: " + c.want}, Fields("text", []byte(c.before), []byte(c.after))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestASecretsChangeShowsItsExpressions(t *testing.T) {
	secret := func(length int) *events.Desired {
		return &events.Desired{
			Manifest: []byte(`{"kind":"Secret"}`),
			Secrets:  []events.SecretField{{Key: "password", Parts: []events.SecretPart{{Random: length}}}},
		}
	}
	if change := NewChange(events.Ref{}, secret(16), secret(16)); change != nil {
		t.Errorf("equal manifests differ: %s", change.Diff())
	}
	want := "@@ -1,3 +1,3 @@\n kind: Secret\n stringData:\n-  password: ${randomSecret(16)}\n+  password: ${randomSecret(32)}\n"
	if diff := cmp.Diff(want, NewChange(events.Ref{}, secret(16), secret(32)).Diff()); diff != "" {
		t.Error(diff)
	}
}

func TestDurationsAreRounded(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 1234 * time.Microsecond: "1ms", 1260 * time.Millisecond: "1.3s",
		252400 * time.Millisecond: "4m12s", 190 * time.Minute: "3h10m", 75 * time.Hour: "3d3h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("%v is %q, want %q", d, got, want)
		}
	}
}

func TestAResponseIsQuotedWithoutItsHeaders(t *testing.T) {
	for output, want := range map[string]string{
		`{"status":201,"headers":{"date":"today"},"body":{"id":7}}`: `201 {"id":7}`,
		`{"status":201,"body":1}`:                                   `{"status":201,"body":1}`,
	} {
		if got := quoteOutput([]byte(output)); got != want {
			t.Errorf("%s is quoted as %s, want %s", output, got, want)
		}
	}
}
