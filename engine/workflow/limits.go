package workflow

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Limits are a step's timeout, of which 0 is none, and its retries.
type Limits struct {
	Timeout time.Duration
	Retries int
}

// limitExpressions holds those of a step's limits that are not literal.
type limitExpressions struct {
	timeout, retries *expr.Template
	// isTimeoutLiteral means that the step's own Timeout was written, and is no default.
	isTimeoutLiteral bool
}

func (c *compiler) stepLimits(n document.Node, s *Step, at site) {
	timeout, retries := n.Get("timeout"), n.Get("retries")
	isSteady := func(variable string) bool { return !c.isResource(variable) }
	const why = "a resource's values come and go while the step runs"
	if hasExpression(timeout) {
		s.limits.timeout = c.optionalText(timeout, at)
		c.refuseReads(timeout, s.limits.timeout, isSteady, why)
	} else if timeout.Present() {
		s.Timeout, s.limits.isTimeoutLiteral = c.duration(timeout), true
	}
	if hasExpression(retries) {
		s.limits.retries = c.singleValue(retries, at.wanting(schema.Integer()), "${self.spec.retries}")
		c.refuseReads(retries, s.limits.retries, isSteady, why)
	} else if retries.Present() {
		countField(0, "").Validate(c.Report, retries)
		s.Retries = retries.Int()
	}
}

func (c *compiler) resourceTimeout(n document.Node, r *Resource) {
	if !hasExpression(n) {
		r.Timeout = c.duration(n)
		return
	}
	r.timeout = c.optionalText(n, site{area: inRun})
	isInput := func(variable string) bool { return variable == expr.VarSelf || c.objects[variable].isUse }
	c.refuseReads(n, r.timeout, isInput, "a resource's timeout sees only self and uses")
}

func hasExpression(n document.Node) bool { return strings.Contains(n.Text(), "${") }

func (c *compiler) isResource(id string) bool {
	object, isID := c.objects[id]
	return isID && !object.isUse
}

func (c *compiler) refuseReads(n document.Node, t *expr.Template, allows func(variable string) bool, why string) {
	for _, variable := range t.Mentions() {
		if !allows(variable) {
			c.Errorf(n, "cannot read %s: %s", variable, why)
		}
	}
}

// MayTimeOut is false of a step that is known to have no timeout.
func (s *Step) MayTimeOut() bool { return s.Timeout > 0 || s.limits.timeout != nil }

// TimeoutIn gives the resource's timeout for an instance, or 0 if it has none of its own or there is an error.
func (r *Resource) TimeoutIn(scope expr.Scope) (time.Duration, error) {
	timeout, given, err := r.timeout.OptionalDuration(scope)
	switch {
	case err != nil:
		return 0, err
	case !given:
		return r.Timeout, nil
	case timeout == 0:
		return 0, fmt.Errorf("%s: must be more than 0; to wait without limit, put timeout: 0s on the step that applies %s", r.timeout.Field(), r.ID)
	}
	return timeout, nil
}

// LimitsOf gives a step's limits for an instance. An expression that gives no value leaves the default, as does one that fails.
func (r *Revision) LimitsOf(step *Step, scope expr.Scope) (Limits, error) {
	limits := Limits{Timeout: step.Timeout, Retries: step.Retries}
	if step.Verb.Traits().Applies && !step.limits.isTimeoutLiteral {
		limits.Timeout = r.longestTimeout(step.Resources, scope)
	}
	timeout, given, err := step.limits.timeout.OptionalDuration(scope)
	if err != nil {
		return limits, err
	}
	if given {
		limits.Timeout = timeout
	}
	if step.limits.retries != nil {
		limits.Retries, err = retriesIn(step.limits.retries, scope)
	}
	return limits, err
}

func (r *Revision) longestTimeout(ids []string, scope expr.Scope) (longest time.Duration) {
	for _, id := range ids {
		timeout, _ := r.Resource(id).TimeoutIn(scope) // rendering the resource reports it
		longest = max(longest, cmp.Or(timeout, defaultTimeout))
	}
	return longest
}

func retriesIn(t *expr.Template, scope expr.Scope) (int, error) {
	value, err := t.Eval(scope)
	if err != nil || value == nil || t.IsUnknown(scope) {
		return 0, err
	}
	count, isInteger := value.(int64)
	if !isInteger || count < 0 {
		written, _ := document.EncodeJSON(value) // an expression gives only JSON
		return 0, fmt.Errorf("%s: must give a whole number from 0, not %.64s", t.Field(), written)
	}
	return int(min(count, math.MaxInt32)), nil
}
