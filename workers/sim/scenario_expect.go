package sim

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/authoring/scenario"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

func (p *scenarioPlay) expect(e *scenario.Expectation) {
	p.awaitExpected(e)
	if mismatches := p.compare(e); len(mismatches) > 0 {
		p.miss(mismatches...)
	}
	p.tell(scenarioActor, "steps[%d] is as expected", p.present)
}

// compare lists what is not as expected at this moment.
func (p *scenarioPlay) compare(e *scenario.Expectation) (mismatches []Mismatch) {
	var standing projections.Standing
	if p.state().Position > 0 {
		standing = projections.StandingOf(p.state())
	}
	if e.State != "" && e.State != string(standing.State) {
		mismatches = append(mismatches, Mismatch{"state " + e.State, p.describeStanding()})
	}
	if e.Reason != "" && e.Reason != standing.Reason && !slices.Contains(standing.Attention, e.Reason) {
		mismatches = append(mismatches, Mismatch{"reason " + string(e.Reason), p.describeStanding()})
	}
	for _, name := range e.Ran {
		if !p.ran(name) {
			mismatches = append(mismatches, Mismatch{name + " has run", p.describeActivity()})
		}
	}
	for _, name := range e.NotRun {
		if p.ran(name) {
			mismatches = append(mismatches, Mismatch{name + " has not run", p.describeActivity()})
		}
	}
	for _, condition := range e.That {
		scope := p.scope(condition.Revision)
		if holds, err := condition.Bool(scope); !holds || err != nil {
			mismatches = append(mismatches, Mismatch{condition.Source(), describeValues(condition.Template, scope, err)})
		}
	}
	return mismatches
}

// ran takes a plan, or PLAN/STEP.
func (p *scenarioPlay) ran(name string) bool {
	plan, step := splitStep(name)
	return slices.ContainsFunc(p.activity, func(a activity) bool { return a.plan == plan && (step == "" || namesStep(name, plan+"/"+a.step)) })
}

func (p *scenarioPlay) describeStanding() string {
	if p.state().Position == 0 {
		return fmt.Sprintf("workflow %s has not taken up %s", p.Workflow, p.instanceKey)
	}
	standing := projections.StandingOf(p.state())
	return fmt.Sprintf("state %s, reason %s: %s", standing.Brief(), standing.Reason, standing.Message)
}

func (p *scenarioPlay) describeActivity() string {
	var names []string
	for _, a := range p.activity {
		name := a.plan
		if a.step != "" && engine.StepName(a.step) == a.step {
			names = slices.DeleteFunc(names, func(other string) bool { return other == a.plan })
			name += "/" + a.step
		}
		isListed := func(other string) bool { return other == name || strings.HasPrefix(other, name+"/") }
		if !slices.ContainsFunc(names, isListed) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "nothing has run"
	}
	return "these have run: " + strings.Join(names, ", ")
}

// fieldPath matches a name with the fields and indexes after it, and the parenthesis that would make the last a method.
var fieldPath = regexp.MustCompile(`([.'"]?)\b([A-Za-z]\w*(?:\.\??[A-Za-z_]\w*|\[\??(?:\d+|'[^']*'|"[^"]*")\])*)(\(?)`)

// describeValues shows what a condition read, since "false" would not help.
func describeValues(condition *expr.Template, scope expr.Scope, err error) string {
	var parts []string
	showsMissing := false
	show := func(path document.Path, value string) {
		if part := path.String() + " " + value; !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	for _, match := range fieldPath.FindAllStringSubmatch(condition.Source(), -1) {
		path, _ := document.ParsePath(strings.NewReplacer(".?", ".", "[?", "[").Replace(match[2]))
		if isMethod := match[3] != ""; isMethod && len(path) > 0 {
			path = path[:len(path)-1]
		}
		if match[1] != "" || len(path) == 0 || !slices.Contains(condition.Mentions(), path[0]) {
			continue
		}
		root, _ := scope(path[0])
		value, exists := path[1:].Get(root)
		if !exists {
			show(path, "has no value")
			showsMissing = true
			continue
		}
		show(path, "is "+describeValue(value))
		// A loop over a list of objects reads their fields under another name.
		for _, read := range condition.Reads() {
			if objects := kube.ListAt(value); len(path) == 1 && read.Variable == path[0] && len(read.Path) > 0 && len(objects) > 0 {
				show(slices.Concat(path, document.Path{"*"}, read.Path), "is "+describeValue(fieldOfEach(objects, read.Path)))
			}
		}
	}
	_, isMissing := errors.AsType[*expr.MissingError](err)
	if err != nil && (!isMissing || !showsMissing) {
		parts = append(parts, err.Error())
	}
	return strings.Join(parts, "; ")
}

func fieldOfEach(objects []any, path document.Path) []any {
	values := make([]any, len(objects))
	for i, object := range objects {
		values[i], _ = path.Get(object)
	}
	return values
}

const longestShown = 300

// describeValue only names a whole object, which may be a Secret.
func describeValue(value any) string {
	if kube.TextAt(value, "metadata", "uid") != "" {
		return kube.TextAt(value, "kind") + "/" + kube.TextAt(value, "metadata", "name")
	}
	text := compact(value)
	if items := kube.ListAt(value); len(items) > 0 {
		described := make([]string, len(items))
		for i, item := range items {
			described[i] = describeValue(item)
		}
		text = "[" + strings.Join(described, ", ") + "]"
	}
	if len(text) > longestShown {
		return strings.ToValidUTF8(text[:longestShown], "") + "..."
	}
	return text
}
