package workflow

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// name reads text that must pass one of Kubernetes' tests for names.
func (c *compiler) name(n document.Node, test func(string) []string) string {
	text, ok := n.Value.(string)
	if reasons := test(text); ok && len(reasons) > 0 {
		reason, _, _ := strings.Cut(reasons[0], " (e.g.")
		c.Errorf(n, "%q is not valid: %s", text, reason)
	}
	return text
}

func (c *compiler) duration(n document.Node) time.Duration {
	text, ok := n.Value.(string)
	if !ok {
		return 0
	}
	d, err := expr.ParseDuration(text)
	if err != nil {
		c.Errorf(n, "%v", err)
	}
	return d
}

// selector reads a literal label selector. An absent one matches everything.
func (c *compiler) selector(n document.Node) labels.Selector {
	object, _ := n.Value.(map[string]any)
	var shape document.Report
	selectorFormat("").Validate(&shape, n)
	if shape.ErrorCount() > 0 {
		return labels.Everything() // absent, or already reported
	}
	var parsed metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object, &parsed); err != nil {
		c.Errorf(n, "%v", err)
	}
	// The library goes through a map, so which bad label it reported would vary.
	for _, key := range document.SortedKeys(parsed.MatchLabels) {
		if _, err := labels.NewRequirement(key, "=", []string{parsed.MatchLabels[key]}); err != nil {
			c.Errorf(n.Get("matchLabels").Get(key), "is not a valid label; this selector cannot hold expressions")
			return labels.Everything()
		}
	}
	selector, err := metav1.LabelSelectorAsSelector(&parsed)
	if err != nil {
		c.Errorf(n, "%v", err)
		return labels.Everything()
	}
	return selector
}

// targets gives nil if n is absent.
func (c *compiler) targets(n document.Node) labels.Selector {
	if !n.Present() {
		return nil
	}
	return c.selector(n.Get("selector"))
}

// references reads a list of names, each of which must be known and be there once.
func (c *compiler) references(list document.Node, what string, known []string) []string {
	var names []string
	for _, item := range list.Items() {
		switch name, ok := item.Value.(string); {
		case !ok:
		case !slices.Contains(known, name):
			c.Errorf(item, "no %s is named %q%s", what, name, document.Suggest(name, known))
		case slices.Contains(names, name):
			c.Errorf(item, "%s is listed twice", name)
		default:
			names = append(names, name)
		}
	}
	return names
}
