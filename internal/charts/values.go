package charts

import (
	"bytes"
	"encoding/json"
	"strings"
)

// Values are a JSON tree, in which a string with any part from a Secret is a [SecretText].
type Values map[string]any

// SecretText is a string in parts.
type SecretText []Part

// Part is a piece of a [SecretText].
type Part struct {
	Text   string
	Secret bool
}

// MarshalJSON writes the whole string, so JSON of [Values] is as secret as they are.
func (s SecretText) MarshalJSON() ([]byte, error) {
	var whole strings.Builder
	for _, part := range s {
		whole.WriteString(part.Text)
	}
	return json.Marshal(whole.String())
}

// Equal reports whether a chart would be given the same by both.
func (v Values) Equal(other Values) bool {
	if len(v) == 0 && len(other) == 0 {
		return true
	}
	mine, myErr := json.Marshal(v)
	theirs, theirErr := json.Marshal(other)
	return myErr == nil && theirErr == nil && bytes.Equal(mine, theirs)
}

// RewriteTexts changes the texts of a JSON tree in place, and gives the tree. Its keys stay as they are.
func RewriteTexts(tree any, rewrite func(string) string) any {
	switch tree := tree.(type) {
	case map[string]any:
		for key, field := range tree {
			tree[key] = RewriteTexts(field, rewrite)
		}
	case []any:
		for i, item := range tree {
			tree[i] = RewriteTexts(item, rewrite)
		}
	case string:
		return rewrite(tree)
	}
	return tree
}
