package expr

import (
	"regexp"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"go.yaml.in/yaml/v3"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// marshalYAML orders the keys and picks each scalar's style itself. The library's order of keys is not a total one,
// and its plain scalars suit only its own reader.
func marshalYAML(args ...ref.Val) ref.Val {
	value, err := new(sizeCounter).export(args[0], 0)
	if err != nil {
		return types.WrapErr(err)
	}
	var out boundedText
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err = encoder.Encode(yamlNode(value))
	if err == nil {
		err = encoder.Close()
	}
	switch {
	case out.overflowed:
		return types.WrapErr(errTooLarge)
	case err != nil:
		return types.WrapErr(err)
	}
	return types.String(out.text.String())
}

// yamlCost is high, since the library keeps several hundred bytes for each value until it has written them all.
func yamlCost(args []ref.Val) int { return 50 + sizeOf(args[0])/4 }

func yamlNode(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range document.SortedKeys(value) {
			node.Content = append(node.Content, yamlNode(key), yamlNode(value[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, yamlNode(item))
		}
		return node
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Style: yamlStyle(value)}
	}
	text, ok := document.ScalarText(value)
	if !ok {
		text = "null"
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text}
}

var (
	plainYAML = regexp.MustCompile(`^[A-Za-z/]([-\w./:@= ]*[-\w./])?$`)
	// notTextInYAML matches the words that version 1.1 or 1.2 reads as a boolean or null.
	notTextInYAML = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off|true|false|null)$`)
	blockYAML     = regexp.MustCompile(`^[!-~][ -~]*\n[ -~\n]*$`)
)

// yamlStyle quotes whatever some reader might not take for this very text.
func yamlStyle(text string) yaml.Style {
	switch {
	case plainYAML.MatchString(text) && !notTextInYAML.MatchString(text) && !strings.Contains(text, ": "):
		return 0
	case blockYAML.MatchString(text) && !strings.HasSuffix(text, "\n\n"):
		return yaml.LiteralStyle
	}
	return yaml.DoubleQuotedStyle
}

// boundedText refuses to grow past the limit on a result. Indentation can make a text a hundred times its value.
type boundedText struct {
	text       strings.Builder
	overflowed bool
}

func (b *boundedText) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > maxRenderedBytes {
		b.overflowed = true
		return 0, errTooLarge
	}
	return b.text.Write(data)
}
