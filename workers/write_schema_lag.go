package workers

import (
	"cmp"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// longestSchemaLag is how long an object's CRD has to be applied and served, once the object has been refused.
const longestSchemaLag = 10 * time.Second

// allowForSchemaLag turns a refusal into a delay if the instance holds a CRD of the object's group. The
// same change may give that CRD the field which is refused, and no status says when a changed schema is served.
func (l *look) allowForSchemaLag(command *engine.Pending, tried events.Result) events.Result {
	if tried.Outcome != events.Failed || tried.Reason != events.ReasonInvalid || !command.Traits().Applies {
		return tried
	}
	holdsCRD, isChanging := false, false
	for entry := range l.inc.state.Objects.All() {
		_, group, _ := strings.Cut(entry.Object.Name, ".")
		if entry.Object.Kind == "CustomResourceDefinition" && entry.Object.Target == command.Object.Target && group == command.Object.Group {
			holdsCRD, isChanging = true, isChanging || entry.Pending != 0
		}
	}
	if !holdsCRD {
		return tried
	}
	retry, now := l.inc.retryOf(command.ID), l.now()
	if isChanging {
		retry.refused = now
	}
	retry.refused = cmp.Or(retry.refused, now)
	if now.Sub(retry.refused) >= longestSchemaLag {
		return tried
	}
	return events.Result{Outcome: events.Delayed, Reason: events.ReasonMissingKind, Message: "waiting in case its CRD is changing: " + tried.Message}
}
