package executor

import (
	"context"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

const (
	annotationResourcePolicy = "helm.sh/resource-policy"
	annotationHook           = "helm.sh/hook"
)

// kubernetesBackoffLimit is what a chart's author expects of a Job that sets none.
const kubernetesBackoffLimit = 6

// replacesHook reports whether the object in view must make way for the command's hook. A Job or
// a Pod must, to run again. Any other hook of an earlier event does too, unless it holds data or is retained.
func (t *try) replacesHook() bool {
	stamp, _ := t.liveStamp()
	desired := t.command.Desired
	if desired.Hook == "" || stamp.Incarnation == t.incarnation && stamp.Hook == desired.Hook {
		return false
	}
	isKept := t.command.Object.HoldsData() || desired.Confirm || desired.Retain || stamp.Confirm || stamp.Retain
	return t.command.Object.Runs() || stamp.Incarnation == t.incarnation && stamp.Hook != "" && !isKept
}

func (t *try) replaceHook(ctx context.Context) (Report, error) {
	if !t.command.Object.Runs() {
		if err := t.mayDestroy(ctx); err != nil {
			return Report{}, err
		}
	}
	return t.remake(ctx)
}

// restoresSecret reports whether making the object again gives it the very values that it had, since a saved render has them all.
func (t *try) restoresSecret() bool {
	desired := t.command.Desired
	return desired.Release != "" && len(desired.Secrets) > 0 && len(desired.Ignore) == 0
}

// keptByPolicy reports whether someone has put Helm's resource-policy: keep on a chart's live object. Until that has been read, the annotation may be a hash.
func (t *try) keptByPolicy(stamp events.Stamp) bool {
	policy, isSet := t.live.Annotations[annotationResourcePolicy]
	return stamp.Release != "" && stamp.Hook == "" && isSet && (!t.fresh || strings.EqualFold(strings.TrimSpace(policy), "keep"))
}
