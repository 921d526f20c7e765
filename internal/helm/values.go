package helm

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/reckon-dev/reckon/internal/charts"
)

// separatedValues are a chart's values with a stand-in for each secret part, and those parts.
type separatedValues struct {
	JSON    []byte
	Secrets []string
	// Prefix starts every stand-in. It is random, so that no other value can pass for one.
	Prefix string
}

func standIn(prefix string, index int) string { return fmt.Sprintf("%s%dx", prefix, index) }

// add takes out the secret parts of a text.
func (v *separatedValues) add(text charts.SecretText) string {
	var separated strings.Builder
	for _, part := range text {
		if !part.Secret || part.Text == "" {
			separated.WriteString(part.Text)
			continue
		}
		if !slices.Contains(v.Secrets, part.Text) {
			v.Secrets = append(v.Secrets, part.Text)
		}
		separated.WriteString(standIn(v.Prefix, slices.Index(v.Secrets, part.Text)))
	}
	return separated.String()
}

// tree puts back all the secrets but the hidden. Numbers are float64, as they are from a file of values.
func (v separatedValues) tree(hidden []string) (map[string]any, error) {
	var values map[string]any
	err := json.Unmarshal(v.JSON, &values)
	if err != nil {
		return nil, err
	}
	var pairs []string
	for i, secret := range v.Secrets {
		if !slices.Contains(hidden, secret) {
			pairs = append(pairs, standIn(v.Prefix, i), secret)
		}
	}
	charts.RewriteTexts(values, strings.NewReplacer(pairs...).Replace)
	return values, nil
}

// refuseTemplates keeps whoever may write a Secret from writing code: most charts pass some of their values to tpl.
func (v separatedValues) refuseTemplates() error {
	if len(v.Secrets) == 0 {
		return nil
	}
	separated, err := v.tree(v.Secrets)
	if err != nil {
		return err
	}
	whole, err := v.tree(nil)
	if err != nil {
		return err
	}
	for _, field := range fieldsOf(separated) {
		text, _ := valueAt(whole, field.path).(string)
		if strings.Count(text, "{{") > strings.Count(field.text, "{{") {
			return charts.Errorf(charts.InvalidValues, "values.%s: the value from a Secret has {{ in it, which a chart may run as a template; change it, or have the chart mount that Secret by name",
				strings.Join(field.path, "."))
		}
	}
	return nil
}

// field is a string, a number or a key of a JSON tree.
type field struct {
	// path leads to a value, or to the map that has a key.
	path  []string
	text  string
	isKey bool
}

// fieldsOf lists them in a fixed order, with each key ahead of what is under it.
func fieldsOf(tree any) []field {
	var fields []field
	var walk func(value any, path []string)
	walk = func(value any, path []string) {
		path = slices.Clip(path)
		switch value := value.(type) {
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				fields = append(fields, field{path: path, text: key, isKey: true})
				walk(value[key], append(path, key))
			}
		case []any:
			for i, item := range value {
				walk(item, append(path, strconv.Itoa(i)))
			}
		case string, int64, float64:
			fields = append(fields, field{path: path, text: fmt.Sprint(value)})
		}
	}
	walk(tree, nil)
	return fields
}

// plainTexts are the strings, numbers and keys of values.
func plainTexts(values map[string]any) map[string]bool {
	texts := map[string]bool{}
	for _, field := range fieldsOf(values) {
		texts[field.text] = true
	}
	return texts
}
