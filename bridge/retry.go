package bridge

import (
	"errors"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/internal/kube"
)

// longestRetryAfter keeps one absurd answer from blinding a watch for days.
const longestRetryAfter = 10 * time.Minute

// pauseAfter gives the wait before a watch is opened again, given the one that backing off calls for.
func pauseAfter(err error, backedOff time.Duration) time.Duration {
	seconds, asked := apierrors.SuggestsClientDelay(err)
	switch {
	case errors.Is(err, kube.ErrNoKind):
		return min(backedOff, longestKindWait)
	case !asked, cannotResume(err): // The list that follows is not the request that was refused.
		return backedOff
	case fillingCache(err) && backedOff < stableAfter:
		return backedOff
	}
	return max(backedOff, min(time.Duration(seconds)*time.Second, longestRetryAfter))
}

// fillingCache recognises the 429 that greets the first watch of a new kind. It is over in milliseconds, but Retry-After has whole seconds.
func fillingCache(err error) bool {
	return apierrors.IsTooManyRequests(err) && strings.Contains(err.Error(), "storage is (re)initializing")
}
