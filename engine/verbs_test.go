package engine_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// The executor's table has a test of its own.
func TestEveryVerbIsInEveryTable(t *testing.T) {
	steps := slices.Sorted(slices.Values(workflow.Verbs()))
	if declared := declaredVerbs[workflow.Verb](t, "workflow"); !slices.Equal(steps, declared) || !slices.Equal(engine.StepVerbs, declared) {
		t.Errorf("steps have the verbs %v; the workflow's table has %v, and the engine's %v", declared, steps, engine.StepVerbs)
	}
	if declared := declaredVerbs[events.Verb](t, "../events"); !slices.Equal(events.Verbs(), declared) || !slices.Equal(engine.CommandVerbs, declared) {
		t.Errorf("commands have the verbs %v; the table of events has %v, and the engine's %v", declared, events.Verbs(), engine.CommandVerbs)
	}
}

// declaredVerbs reads the constants of type Verb from a package's source.
func declaredVerbs[V ~string](t *testing.T, folder string) (verbs []V) {
	paths, _ := filepath.Glob(folder + "/*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.ValueSpec); ok && spec.Type != nil && types.ExprString(spec.Type) == "Verb" && len(spec.Values) == 1 {
				verbs = append(verbs, V(strings.Trim(types.ExprString(spec.Values[0]), `"`)))
			}
		}
	}
	slices.Sort(verbs)
	return verbs
}

func TestAnUnknownVerbFailsItsStep(t *testing.T) {
	s := newStage(t)
	s.do(`workflow
  plans:
    - {name: deploy, steps: [{name: jump, sleep: 1s, retries: 2, timeout: 1m}]}`)
	s.revision(s.latest).Plan("deploy").Steps[0].Verb = "teleport"
	got := strings.Join(s.do("spec {}"), "\n")
	if !strings.Contains(got, "RunFailed run=1 step=jump reason=Invalid") || !strings.Contains(got, `the verb "teleport"`) {
		t.Errorf("want a failure that names the verb, and got:\n%s", got)
	}
}

// ownFiles may tell verbs apart: the tables, each verb's own files, and the simulator's model of handlers.
var ownFiles = regexp.MustCompile(`^(engine(/workflow)?/verb(s|_\w+)|events/command|engine/pods|workers/internal/executor/(verbs|exec|http\w*|call\w*)|projections/story/verbs|workers/sim/http|workers/sim/handlers)\.go$`)

func TestVerbsAreToldApartOnlyInTheirOwnFiles(t *testing.T) {
	positions, checked := token.NewFileSet(), 0
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		name := strings.TrimPrefix(filepath.ToSlash(path), "../")
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || name[0] == '.' || ownFiles.MatchString(name) {
			return err
		}
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		checked++
		for _, found := range verbComparisons(file) {
			t.Errorf("%s: this tells verbs apart by %s; ask for a trait, or add a row to a table", positions.Position(found.Pos()), types.ExprString(found))
		}
		return nil
	})
	if err != nil || checked < 100 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

func TestWhatCountsAsComparingAVerb(t *testing.T) {
	for statement, want := range map[string]int{
		`_ = step.Verb == string(workflow.VerbJob)`:         1,
		`_ = "approve" != string(step.Verb)`:                1,
		`switch command.Verb { case "apply", "delete": }`:   2,
		`switch verb { case VerbCall: }`:                    1,
		`_ = slices.Contains(verbs, workflow.VerbApprove)`:  1,
		`_ = map[events.Verb]bool{events.VerbStop: true}`:   1,
		`_ = pending.Call != nil`:                           1,
		`_ = events.Command{Verb: events.VerbApply}`:        0,
		`t.issueOn(events.VerbDelete, entry, by)`:           0,
		`_ = step.Verb == "" || request.Verb == "watch"`:    0,
		`_ = step.Traits().AsksApproval && options.Verbose`: 0,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() { "+statement+" }", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(verbComparisons(file)); got != want {
			t.Errorf("%s has %d comparisons, want %d", statement, got, want)
		}
	}
}

var (
	verbConstant = regexp.MustCompile(`^Verb[A-Z]`)
	verbValue    = regexp.MustCompile(`Verb\)?$`)
)

// verbComparisons finds where a file tells one verb from another. It may name a verb only to make a command or a step of it.
func verbComparisons(file *ast.File) (found []ast.Expr) {
	compared := func(a, b ast.Expr) {
		left, right := types.ExprString(a), types.ExprString(b)
		name := strings.Trim(right, `"`)
		isName := name != right && (slices.Contains(workflow.Verbs(), workflow.Verb(name)) || slices.Contains(events.Verbs(), events.Verb(name)))
		// A command's field that is named after a verb is set for that verb alone. A scenario's step has such fields too, for what its user does.
		field := left[strings.LastIndex(left, ".")+1:]
		isOwnField := field != left && left != "step."+field && field != strings.ToLower(field) && slices.Contains(events.Verbs(), events.Verb(strings.ToLower(field)))
		if isName && verbValue.MatchString(left) || isOwnField && right == "nil" {
			found = append(found, a)
		}
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.KeyValueExpr:
			return types.ExprString(node.Key) != "Verb"
		case *ast.CallExpr:
			function := types.ExprString(node.Fun)
			return function != "commandOn" && !strings.HasSuffix(function, ".issueOn")
		case *ast.Ident:
			if verbConstant.MatchString(node.Name) {
				found = append(found, node)
			}
		case *ast.BinaryExpr:
			compared(node.X, node.Y)
			compared(node.Y, node.X)
		case *ast.SwitchStmt:
			for _, clause := range node.Body.List {
				if clause, ok := clause.(*ast.CaseClause); ok && node.Tag != nil {
					for _, value := range clause.List {
						compared(node.Tag, value)
					}
				}
			}
		}
		return true
	})
	return found
}
