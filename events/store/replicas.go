package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// questionsAtOnce bounds a reader's requests in flight.
const questionsAtOnce = 64

// errStuckReplica ends a consumer whose server answers, but no longer follows the stream. The next may be placed elsewhere.
var errStuckReplica = fmt.Errorf("the replica is behind its leader: %w", errTryAgain)

func (r *reader) checkDue(c *session) bool {
	return r.replicated && time.Since(c.lastInStep) > r.options.Timeout
}

// missedMessage reports whether an idle follower still lacks a message that the leader had when it last asked.
func (r *reader) missedMessage(ctx context.Context, c *session) bool {
	// Deliveries wait meanwhile. Without a leader there is nothing to miss, so no answer is no news.
	ctx, cancel := context.WithTimeout(ctx, heartbeat/2)
	defer cancel()
	c.lastInStep = time.Now()
	if behind, err := r.behindLeader(ctx); behind || err != nil {
		return behind
	}
	r.checkedUpTo = r.end
	if info, err := r.info(ctx, ""); err == nil {
		r.end = info.State.LastSeq
	}
	return false
}

// behindLeader guards against a consumer that was placed on a lagging replica.
func (r *reader) behindLeader(ctx context.Context) (bool, error) {
	if !r.replicated || max(r.after, r.checkedUpTo) >= r.end {
		return false, nil
	}
	return r.leaderHasMore(ctx, r.end)
}

// leaderHasMore asks whether a message up to a sequence has yet to be delivered. A worker has a
// subject for each bucket, so it is often shorter to ask for the few messages that it was not sent.
func (r *reader) leaderHasMore(ctx context.Context, upTo uint64) (bool, error) {
	var more atomic.Bool
	var questions errgroup.Group
	questions.SetLimit(questionsAtOnce)
	ask := func(request getRequest) {
		questions.Go(func() error {
			next, err := r.get(ctx, request)
			if next != nil && next.Sequence <= upTo && slices.ContainsFunc(r.subjects, func(filter string) bool { return covers(filter, next.Subject) }) {
				more.Store(true)
			}
			return err
		})
	}
	if after := max(r.after, r.checkedUpTo); upTo-after < uint64(len(r.subjects)) {
		for sequence := after + 1; sequence <= upTo; sequence++ {
			ask(getRequest{Sequence: sequence})
		}
	} else {
		for _, subject := range r.subjects {
			ask(getRequest{Sequence: after + 1, Next: subject})
		}
	}
	err := questions.Wait()
	return more.Load(), err
}

// covers reports whether a subject matches a filter with wildcards.
func covers(filter, subject string) bool {
	wanted, tokens := strings.Split(filter, "."), strings.Split(subject, ".")
	if wanted[len(wanted)-1] == ">" {
		tokens = tokens[:min(len(tokens), len(wanted))]
	}
	return slices.EqualFunc(wanted, tokens, func(want, token string) bool { return want == token || want == "*" || want == ">" })
}
