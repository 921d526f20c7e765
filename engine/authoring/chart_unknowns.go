package authoring

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

var placeholderStart = strings.TrimSuffix(expr.Unknown, "unknown)")

// unknowns are the placeholders in what is asked of a chart. A chart pastes text into YAML and names,
// which a placeholder would break, so it is given a plain word for each.
type unknowns []string

func wordFor(index int) string { return fmt.Sprintf("atruntime%dx", index) }

// parts gives a text with a word for each placeholder. That of a secretValue is secret.
func (u *unknowns) parts(text string) charts.SecretText {
	var parts charts.SecretText
	for {
		start := strings.Index(text, placeholderStart)
		if start < 0 {
			return append(parts, charts.Part{Text: text})
		}
		placeholder := text[start : start+closingBracket(text[start:])]
		if !slices.Contains(*u, placeholder) {
			*u = append(*u, placeholder)
		}
		word := charts.Part{Text: wordFor(slices.Index(*u, placeholder)), Secret: strings.Contains(placeholder, "secretValue(")}
		parts, text = append(parts, charts.Part{Text: text[:start]}, word), text[start+len(placeholder):]
	}
}

// closingBracket gives the length of a text up to the bracket that closes its first, or else its whole length.
func closingBracket(text string) int {
	depth := 0
	for i, letter := range text {
		switch letter {
		case '(':
			depth++
		case ')':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	return len(text)
}

func (u *unknowns) text(text string) string {
	var whole strings.Builder
	for _, part := range u.parts(text) {
		whole.WriteString(part.Text)
	}
	return whole.String()
}

// values copies a tree with words for its placeholders. It leaves out the keys that are not known, and the values that
// are to be left out, if they may be other than text.
func (u *unknowns) values(tree any, leaveOut func(placeholder string) bool) any {
	isLeftOut := func(value any) bool {
		text, _ := value.(string)
		return strings.HasPrefix(text, placeholderStart) && closingBracket(text) == len(text) && !u.parts(text)[1].Secret && leaveOut(text)
	}
	switch tree := tree.(type) {
	case map[string]any:
		fields := map[string]any{}
		for _, key := range document.SortedKeys(tree) {
			if !expr.HasPlaceholder(key) && !isLeftOut(tree[key]) {
				fields[key] = u.values(tree[key], leaveOut)
			}
		}
		return fields
	case []any:
		items := []any{}
		for _, item := range tree {
			if !isLeftOut(item) {
				items = append(items, u.values(item, leaveOut))
			}
		}
		return items
	case string:
		if expr.HasPlaceholder(tree) {
			return u.parts(tree)
		}
	}
	return tree
}

// restoreText puts the placeholders back.
func (u *unknowns) restoreText(text string) string {
	for i, placeholder := range *u {
		text = strings.ReplaceAll(text, wordFor(i), placeholder)
	}
	return text
}

// restore gives a rendered object with the placeholders back.
func (u *unknowns) restore(object charts.Object) map[string]any {
	manifest, _ := kube.Object{Raw: object.Manifest}.Fields()
	for key, value := range kube.MapAt(manifest, "data") {
		decoded, _ := base64.StdEncoding.DecodeString(kube.TextAt(value))
		if object.IsSecret() && u.restoreText(string(decoded)) != string(decoded) {
			kube.MapAt(manifest, "data")[key] = string(decoded)
		}
	}
	return kube.MapAt(charts.RewriteTexts(manifest, u.restoreText))
}
