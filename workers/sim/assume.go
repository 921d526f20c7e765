package sim

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	placeholder = "assumed"
	// maxGuesses bounds the search for values that satisfy a condition.
	maxGuesses = 4096
)

var (
	quotedText = regexp.MustCompile(`"([^"\\]*)"|'([^'\\]*)'`)
	outputPath = regexp.MustCompile(`\boutputs((?:\.\??\w+|\[\??\\?["'][^"'\\]+\\?["']\])+)(\(?)`)
	pathStep   = regexp.MustCompile(`[\w-]+`)
)

// guessFields fills in the paths that an object lacks, if it can so that holds is true of it.
func guessFields(object map[string]any, paths document.Paths, condition *expr.Template, holds func() bool) {
	var literals []any
	if condition != nil {
		for _, match := range quotedText.FindAllStringSubmatch(condition.FullSource(), -1) {
			literals = append(literals, match[1]+match[2])
		}
	}
	var open document.Paths
	for _, path := range paths {
		_, present := path.Get(object)
		switch {
		case present || len(path) < 2:
		case path[len(path)-1] == "conditions":
			model.Set(object, trueConditions(literals), path...)
		case path[0] == "metadata" && len(path) == 2:
		default:
			open = append(open, path)
		}
	}
	candidates := slices.Concat([]any{placeholder}, literals, []any{true, int64(1), false, int64(0)}, numbersIn(object["spec"]))
	set := func(guess int) (exhausted bool) {
		for _, path := range open {
			model.Set(object, candidates[guess%len(candidates)], path...)
			guess /= len(candidates)
		}
		return guess > 0
	}
	for guess := 0; guess < maxGuesses && !set(guess); guess++ {
		if condition == nil || holds() {
			return
		}
	}
	set(0)
}

func trueConditions(types []any) []any {
	conditions := []any{map[string]any{"type": "Ready", "status": "True"}}
	for _, name := range types {
		if !slices.Contains([]any{"Ready", "True", "False", "Stalled", "Reconciling"}, name) {
			conditions = append(conditions, map[string]any{"type": name, "status": "True"})
		}
	}
	return conditions
}

func numbersIn(spec any) []any {
	var numbers []any
	fields := kube.MapAt(spec)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if number, ok := fields[name].(int64); ok {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// guessStatus gives the status that a resource's expressions seem to expect of a kind that is not modelled, or nil.
func guessStatus(revision *workflow.Revision, resource *workflow.Resource, object *model.Object, scope expr.Scope) map[string]any {
	paths := slices.DeleteFunc(slices.Clone(revision.Reads(resource.ID)), func(path document.Path) bool { return len(path) < 2 || path[0] != "status" })
	switch {
	case len(paths) == 0:
		return nil
	case object.Key.Kind == "Service" || object.Key.Kind == "Ingress":
		return map[string]any{"loadBalancer": map[string]any{"ingress": []any{map[string]any{"ip": "192.0.2.1", "hostname": placeholder}}}}
	case model.BuiltIn(object.Key.Group):
		return nil
	}
	tree := model.Clone(object.Tree)
	tree["status"] = map[string]any{"observedGeneration": object.Generation}
	scope = with(scope, map[string]any{resource.ID: tree, "each": tree})
	guessFields(tree, paths, resource.ReadyWhen, func() bool {
		ready, _ := resource.ReadyWhen.Bool(scope)
		if ready && resource.FailWhen != nil {
			failed, _ := resource.FailWhen.Bool(scope)
			return !failed
		}
		return ready
	})
	return kube.MapAt(tree, "status")
}

// guessOutputs gives a value for each output that a workflow's text reads, by plan and step.
func guessOutputs(revision *workflow.Revision) map[string]any {
	var paths [][]string
	for _, match := range outputPath.FindAllStringSubmatch(string(revision.Bytes()), -1) {
		path := pathStep.FindAllString(match[1], -1)
		if isCall := match[2] != ""; isCall {
			path = path[:len(path)-1]
		}
		if len(path) >= 2 {
			paths = append(paths, path)
		}
	}
	// A longer path turns the value of a shorter one into a map.
	slices.SortStableFunc(paths, func(a, b []string) int { return len(a) - len(b) })
	outputs := map[string]any{}
	for _, path := range paths {
		model.Set(outputs, placeholder, path...)
	}
	return outputs
}

func with(scope expr.Scope, variables map[string]any) expr.Scope {
	return func(name string) (any, bool) {
		if value, ok := variables[name]; ok || scope == nil {
			return value, ok
		}
		return scope(name)
	}
}

// example makes a value that a schema allows. Its texts hold the seed, so that two instances differ.
func example(schema map[string]any, seed string) any {
	if choices := kube.ListAt(schema, "enum"); len(choices) > 0 {
		return choices[0]
	}
	switch kube.TextAt(schema, "type") {
	case "object":
		fields := map[string]any{}
		for name, property := range kube.MapAt(schema, "properties") {
			if kube.ValueAt(property, "default") == nil || kube.TextAt(property, "type") == "object" {
				fields[name] = example(kube.MapAt(property), seed+"-"+strings.ToLower(name))
			}
		}
		if additional := kube.MapAt(schema, "additionalProperties"); additional != nil {
			fields["key"] = example(additional, seed)
		}
		return fields
	case "array":
		items := make([]any, max(1, int(bound(schema, "minItems", 0))))
		for i := range items {
			items[i] = example(kube.MapAt(schema, "items"), seed+"-"+string(rune('a'+i%26)))
		}
		return items
	case "integer", "number":
		return int64(min(max(1, bound(schema, "minimum", 1)), bound(schema, "maximum", 1<<53)))
	case "boolean":
		return true
	}
	for _, text := range []string{seed, strings.ReplaceAll(seed, "-", ""), seed[:1], "1", "1Gi", "1.0.0", "v1", "1m", seed + ".example.com"} {
		if allows(schema, text) {
			return text
		}
	}
	return seed
}

func bound(schema map[string]any, name string, otherwise float64) float64 {
	switch number := schema[name].(type) {
	case int64:
		return float64(number)
	case float64:
		return number
	}
	return otherwise
}

func allows(schema map[string]any, text string) bool {
	matches, _ := regexp.MatchString(kube.TextAt(schema, "pattern"), text)
	length := float64(len(text))
	return matches && length >= bound(schema, "minLength", 0) && length <= bound(schema, "maxLength", length)
}

// edit is one change that a user may make to an object.
type edit struct {
	path  document.Path
	value any
	// mistake means that an instance cannot become ready with it.
	mistake bool
}

// editsOf gives one other value for each field below a path. The schema may be nil.
func editsOf(path document.Path, value any, schema map[string]any) []edit {
	for _, rule := range kube.ListAt(schema, "x-kubernetes-validations") {
		if strings.Contains(kube.TextAt(rule, "rule"), "oldSelf") && kube.MapAt(schema, "properties") == nil {
			return nil
		}
	}
	if choices := kube.ListAt(schema, "enum"); len(choices) > 0 {
		if i := slices.IndexFunc(choices, func(choice any) bool { return !model.Equal(choice, value) }); i >= 0 {
			return []edit{{path: path, value: choices[i]}}
		}
		return nil
	}
	switch value := value.(type) {
	case map[string]any:
		var edits []edit
		for _, name := range slices.Sorted(maps.Keys(value)) {
			edits = append(edits, editsOf(append(slices.Clip(path), name), value[name], kube.MapAt(schema, "properties", name))...)
		}
		return edits
	case []any:
		if float64(len(value)) > bound(schema, "minItems", 0) {
			return []edit{{path: path, value: value[:len(value)-1]}}
		}
	case bool:
		return []edit{{path: path, value: !value}}
	case int64:
		if float64(value) < bound(schema, "maximum", 1<<53) {
			return []edit{{path: path, value: value + 1}}
		}
	case string:
		if other := value + "2"; value != "" && allows(schema, other) {
			return []edit{{path: path, value: other}}
		}
	}
	return nil
}
