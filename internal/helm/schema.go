package helm

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	violationsInMessage = 5
	maxViolations       = 100
)

// checkSchemas holds the merged values to the schemas of a chart and its subcharts.
func checkSchemas(loaded *chart.Chart, values map[string]any, secrets []string) error {
	violations, err := violationsOf(loaded, values, nil)
	if err != nil || len(violations) == 0 {
		return err
	}
	slices.SortFunc(violations, func(a, b charts.Violation) int {
		return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Message, b.Message))
	})
	var lines []string
	for i, violation := range violations {
		// A message quotes at most the string that it is about.
		text, _ := valueAt(values, violation.Path).(string)
		if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(text, secret) }) && !strings.HasPrefix(violation.Message, "got string, want ") {
			violations[i].Message = "the value from a Secret is not one that is allowed here"
		}
		violations[i].Message = shorten(violations[i].Message)
		lines = append(lines, strings.Join(append([]string{"values"}, violation.Path...), ".")+": "+violations[i].Message)
	}
	if len(lines) > violationsInMessage {
		lines = append(lines[:violationsInMessage], fmt.Sprintf("and %d more", len(lines)-violationsInMessage))
	}
	return &charts.Error{
		Reason:     charts.InvalidValues,
		Message:    fmt.Sprintf("the schema of chart %s refuses %s", loaded.Name(), strings.Join(lines, "; ")),
		Violations: violations[:min(len(violations), maxViolations)],
	}
}

func violationsOf(loaded *chart.Chart, values map[string]any, path []string) ([]charts.Violation, error) {
	var violations []charts.Violation
	if loaded.Schema != nil {
		err := valuesutil.ValidateAgainstSingleSchema(values, loaded.Schema)
		_, refused := errors.AsType[valuesutil.JSONSchemaValidationError](err)
		if refused {
			violations = parseViolations(err.Error(), path)
		} else if err != nil {
			return nil, charts.Errorf(charts.InvalidChart, "values.schema.json of chart %s cannot be used: %v", loaded.Name(), err)
		}
	}
	for _, subchart := range loaded.Dependencies() {
		own := kube.MapAt(values, subchart.Name())
		if own == nil {
			continue
		}
		more, err := violationsOf(subchart, own, append(slices.Clone(path), subchart.Name()))
		if err != nil {
			return nil, err
		}
		violations = append(violations, more...)
	}
	return violations, nil
}

var (
	violationLine = regexp.MustCompile(`(?m)^( *)- at '((?:[^'\\]|\\.)*)': (.*)$`)
	pointerEscape = strings.NewReplacer("~1", "/", "~0", "~", `\'`, "'")
)

// parseViolations reads the outline that is all Helm gives of them. A line that has others beneath it only heads them.
func parseViolations(outline string, prefix []string) []charts.Violation {
	lines := violationLine.FindAllStringSubmatch(outline, -1)
	var violations []charts.Violation
	for i, line := range lines {
		if i+1 < len(lines) && len(lines[i+1][1]) > len(line[1]) {
			continue
		}
		path := slices.Clone(prefix)
		for _, key := range strings.Split(line[2], "/")[1:] {
			path = append(path, pointerEscape.Replace(key))
		}
		violations = append(violations, charts.Violation{Path: path, Message: line[3]})
	}
	if len(violations) == 0 {
		return []charts.Violation{{Path: prefix, Message: "they do not meet the schema"}}
	}
	return violations
}

// valueAt follows keys and indexes, and gives nil where they lead nowhere.
func valueAt(tree any, path []string) any {
	for _, key := range path {
		items, isList := tree.([]any)
		index, err := strconv.Atoi(key)
		if isList && err == nil && index >= 0 && index < len(items) {
			tree = items[index]
		} else {
			tree = kube.ValueAt(tree, key)
		}
	}
	return tree
}
