package workflow

import (
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

const (
	fieldRollout = "rollout"
	maxWaves     = 32
	// maxApprovalMessage leaves room in a condition's message.
	maxApprovalMessage = 500
)

func waveFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"selector": selectorFormat("Which instances, by their labels. With none, all that are left."),
		"size":     schema.AnyValue().Describe("How many instances go at a time: a number, or a share of the wave such as 25%. By default one, then twice as many each time."),
		"pause":    textField("How long the wave's instances must stay well before the rollout goes on, such as 30m."),
		"approve":  schema.ObjectOf(schema.Fields{"message": textField("What the approver is asked.")}).Describe("Waits for reckon approve before the wave starts."),
	})
}

func rolloutFormat() *schema.Schema {
	return schema.ObjectOf(schema.Fields{
		"waves":       boundedList(waveFormat(), maxWaves, "The groups of instances, in order. A last wave for all that are left is implied."),
		"maxFailures": countField(0, "How many instances may fail or become degraded before the rollout halts; 0 by default."),
		fieldWindow:   windowFormat("When instances may be given the new revision."),
	}).Describe("How a new revision reaches the instances. It is no part of the revision. By default one instance goes first, then twice as many each time, until one fails.")
}

// RolloutOf gives the policy of a Workflow that compiles.
func RolloutOf(doc document.Document) Rollout {
	root := doc.Root()
	spec, _ := document.Canonical(map[string]any{fieldRollout: root.Get("spec").Get(fieldRollout).Value}) // it compiles
	c := compiler{Report: &document.Report{}, revision: &Revision{}, spec: root.WithValue(spec)}
	return c.rollout()
}

func (c *compiler) rollout() Rollout {
	n := c.spec.Get(fieldRollout)
	policy := Rollout{MaxFailures: n.Get("maxFailures").Int(), Window: c.rolloutWindow(n.Get(fieldWindow))}
	takesTheRest := false
	for _, item := range n.Get("waves").Items() {
		errorsBefore := c.ErrorCount()
		wave := c.wave(item)
		var shape document.Report
		waveFormat().Validate(&shape, item)
		repeats := slices.ContainsFunc(policy.Waves, func(earlier Wave) bool { return earlier.Selector == wave.Selector })
		switch {
		case c.ErrorCount() > errorsBefore || shape.ErrorCount() > 0: // already reported, and its selector may not be what was meant
			continue
		case takesTheRest:
			c.Errorf(item, "no instance is left for this wave, since the one before has no selector and takes them all; give that one a selector")
		case repeats:
			c.Errorf(item.Get("selector"), "no instance is left for this wave, since an earlier one has the same selector")
		}
		takesTheRest = takesTheRest || wave.Selector == ""
		policy.Waves = append(policy.Waves, wave)
	}
	if !takesTheRest {
		policy.Waves = append(policy.Waves, Wave{})
	}
	return policy
}

// checkBareApprovals takes the spec as it was written. A null field does not count, so the wave would start unasked.
func (c *compiler) checkBareApprovals(spec document.Node) {
	spec.Field = "" // a problem names its field from the spec down
	for _, wave := range spec.Get(fieldRollout).Get("waves").Items() {
		if approve := wave.Get("approve"); slices.Contains(wave.Keys(), "approve") && !approve.Present() {
			c.KeyErrorf(approve, "is null, which asks for nothing; write approve: {}")
		}
	}
}

func (c *compiler) wave(n document.Node) Wave {
	message := n.Get("approve").Get("message")
	wave := Wave{
		Selector: c.selector(n.Get("selector")).String(), Pause: metav1.Duration{Duration: c.duration(n.Get("pause"))},
		Approve: n.Get("approve").Present(), Message: message.Text(),
	}
	wave.Size, wave.Percent = c.waveSize(n.Get("size"))
	switch {
	case strings.Contains(wave.Message, "${"):
		c.Errorf(message, "cannot hold expressions, since a wave is about many instances")
	case len(wave.Message) > maxApprovalMessage:
		c.Errorf(message, "must be at most %d bytes long", maxApprovalMessage)
	}
	return wave
}

func (c *compiler) waveSize(n document.Node) (size, percent int) {
	if !n.Present() || n.Int() > 0 {
		return n.Int(), 0
	}
	digits, isShare := strings.CutSuffix(n.Text(), "%")
	percent, err := strconv.Atoi(digits)
	if !isShare || err != nil || percent < 1 || percent > 100 {
		c.Errorf(n, "must be a whole number from 1, such as 5, or a share from 1%% to 100%%, such as 25%%")
		return 0, 0
	}
	return 0, percent
}
