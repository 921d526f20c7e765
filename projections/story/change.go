package story

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/events"
)

// Change is one object's manifest before and after. Either is empty where there was none.
type Change struct {
	Object events.Ref      `json:"object"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
}

// NewChange returns nil if the two manifests are the same. A Secret's keys
// that only the executor can resolve are shown as the expressions that make them.
func NewChange(object events.Ref, before, after *events.Desired) *Change {
	change := &Change{Object: object, Before: manifestOf(before), After: manifestOf(after)}
	if bytes.Equal(change.Before, change.After) {
		return nil
	}
	return change
}

func manifestOf(desired *events.Desired) json.RawMessage {
	if desired == nil {
		return nil
	}
	var manifest map[string]json.RawMessage
	if len(desired.Secrets) == 0 || json.Unmarshal(desired.Manifest, &manifest) != nil || manifest == nil {
		return desired.Manifest
	}
	keys := map[string]any{}
	for key, value := range members(manifest["stringData"]) {
		keys[key] = value
	}
	for _, field := range desired.Secrets {
		var text strings.Builder
		for _, part := range field.Parts {
			switch {
			case part.Random > 0:
				fmt.Fprintf(&text, "${randomSecret(%d)}", part.Random)
			case part.Render != "":
				fmt.Fprintf(&text, "(hidden: %s)", part.Hash[max(0, len(part.Hash)-8):])
			case part.Secret != "":
				fmt.Fprintf(&text, "${secretValue(%q, %q)}", part.Secret, part.Key)
			default:
				text.WriteString(part.Text)
			}
		}
		keys[field.Key] = text.String()
	}
	manifest["stringData"], _ = json.Marshal(keys) // all of it came from JSON
	data, _ := json.Marshal(manifest)
	return data
}

// Diff gives the hunks of a unified diff of the manifests as YAML, with no file headings.
func (c *Change) Diff() string {
	text := diff.Diff("before", asYAML(c.Before), "after", asYAML(c.After))
	if _, hunks, found := bytes.Cut(text, []byte("\n+++ after\n")); found {
		return string(hunks)
	}
	return ""
}

func asYAML(manifest json.RawMessage) []byte {
	if len(manifest) == 0 {
		return nil
	}
	text, err := yaml.JSONToYAML(manifest)
	if err != nil {
		return append(slices.Clone(manifest), '\n')
	}
	return text
}

// Fields lists how two JSON values differ, each as "path: old -> new". Lists of equal length are compared by index.
func Fields(path string, before, after json.RawMessage) []string {
	if bytes.Equal(before, after) {
		return nil
	}
	var changes []string
	if was, is := members(before), members(after); len(was)+len(is) > 0 && isObjectOrAbsent(before) && isObjectOrAbsent(after) {
		for _, key := range keysOf(was, is) {
			changes = append(changes, Fields(strings.TrimPrefix(path+"."+key, "."), was[key], is[key])...)
		}
		return changes
	}
	var was, is []json.RawMessage
	if json.Unmarshal(before, &was) == nil && json.Unmarshal(after, &is) == nil && len(was) == len(is) && len(was) > 0 {
		for i := range was {
			changes = append(changes, Fields(fmt.Sprintf("%s[%d]", path, i), was[i], is[i])...)
		}
		return changes
	}
	before, after = nearDifference(before, after)
	return []string{path + ": " + shown(before) + " -> " + shown(after)}
}

// nearDifference leaves out the start that two values share, if quoting would cut them off before they have visibly differed.
func nearDifference(before, after []byte) (was, is []byte) {
	const margin = maxQuoted / 4
	a, b := bytes.Runes(before), bytes.Runes(after)
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if max(len(a), len(b)) <= maxQuoted || same <= maxQuoted-margin {
		return before, after
	}
	return []byte("…" + string(a[same-margin:])), []byte("…" + string(b[same-margin:]))
}

func isObjectOrAbsent(value json.RawMessage) bool { return len(value) == 0 || value[0] == '{' }

// members is empty for anything but an object.
func members(value json.RawMessage) map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(value, &fields) != nil {
		return nil
	}
	return fields
}

func shown(value json.RawMessage) string {
	if text := quote(value); text != "" {
		return text
	}
	return "none"
}

func keysOf(a, b map[string]json.RawMessage) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
