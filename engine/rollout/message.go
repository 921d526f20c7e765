package rollout

import (
	"fmt"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
)

const (
	// mostNamed bounds the instances that one part of a message names.
	mostNamed = 3
	// longestQuote bounds, in characters, what is quoted of an instance or a request.
	longestQuote = 400
)

// Shorten cuts text down to what a report or an answer may hold.
func Shorten(text string) string {
	if runes := []rune(text); len(runes) > longestQuote {
		return string(runes[:longestQuote]) + "..."
	}
	return text
}

// describe says what the rollout waits for and what to do about it, then which instances it passes over.
func (s *State) describe(all fleet, next step, counts Counts) string {
	parts := []string{s.describeWait(all, next)}
	if next.reason != ReasonRolledOut {
		parts = append(parts, fmt.Sprintf("%d of %d updated to revision %s", counts.Updated, counts.Total, s.Revision))
	}
	for i, wave := range s.Policy.Waves {
		if wave.Selector != "" && s.Surveyed && s.Revision != s.Stable && len(all.in(Unseen)) == 0 && len(all.ofWave(i+1)) == 0 {
			parts = append(parts, fmt.Sprintf("no instance is in wave %d", i+1))
		}
	}
	note := func(members fleet, one, many string) {
		if len(members) > 0 {
			parts = append(parts, subject(members, one, many))
		}
	}
	if next.reason != ReasonHalted {
		note(all.in(Failed), "has failed", "have failed")
	}
	deferred := all.in(Deferred)
	note(deferred.where(func(m *member) bool { return m.Suspended }), "is suspended, and takes its turn when resumed", "are suspended, and take their turn when resumed")
	note(deferred.where(func(m *member) bool { return m.Latest != s.Revision }), "was skipped", "were skipped")
	note(s.awaitingProof(all),
		"is not well, and waits until another instance is Ready on the revision", "are not well, and wait until another instance is Ready on the revision")
	excused := all.in(Waiting, Updating, Updated).where(func(m *member) bool {
		return s.Excused.Has(m.ID) && !m.Done && (m.admitted || m.State != events.InstanceReady) || m.phase == Waiting && !m.counts
	})
	note(excused, "is not Ready, and does not count", "are not Ready, and do not count")
	harmed := all.in(Pinned).where(func(m *member) bool { return m.Revision == s.Revision && m.isUnwell() })
	note(harmed, "is pinned to the revision and is not well, which halts nothing", "are pinned to the revision and are not well, which halts nothing")
	note(all.where(func(m *member) bool { return m.PinUnknown }), "is pinned to an unknown revision", "are pinned to an unknown revision")
	if s.Notices.Delay != "" {
		parts = append(parts, "a notice cannot be sent: "+s.Notices.Delay)
	}
	return strings.Join(parts, "; ")
}

func (s *State) describeWait(all fleet, next step) string {
	command := func(action events.Action) string {
		return fmt.Sprintf("`reckon %s workflow/%s`", action, s.Workflow.Name)
	}
	switch next.reason {
	case ReasonRolledOut:
		if s.Suspended {
			return fmt.Sprintf("revision %s is rolled out, and later ones wait for %s", s.Revision, command(events.ActionResume))
		}
		return fmt.Sprintf("revision %s is rolled out", s.Revision)
	case ReasonHalted:
		if s.Back {
			return fmt.Sprintf("going back has failed: %s; mend that, then %s, or %s", s.describeFailures(), command(events.ActionRetry), command(events.ActionSkip))
		}
		return fmt.Sprintf("halted: %s; apply a fix or the old file, or %s, or %s", s.describeFailures(), command(events.ActionRetry), command(events.ActionSkip))
	case ReasonRejected:
		return fmt.Sprintf("wave %d was %s; apply a fix or the old file, or %s", next.wave, s.progressOf(next.wave).Verdict, command(events.ActionRetry))
	case ReasonApproval:
		question := strings.TrimSuffix(": "+s.Policy.Waves[next.wave-1].Message, ": ")
		return fmt.Sprintf("wave %d waits for %s%s", next.wave, command(events.ActionApprove), question)
	case ReasonPaused:
		return fmt.Sprintf("wave %d must stay well until %s", next.wave, next.until.Format(time.RFC3339))
	case ReasonWindow:
		return fmt.Sprintf("wave %d waits for the window, which opens at %s", next.wave, next.until.Format(time.RFC3339))
	case ReasonSuspended:
		return "suspended until " + command(events.ActionResume)
	default:
		return s.describeProgress(all, next)
	}
}

func (s *State) describeProgress(all fleet, next step) string {
	switch {
	case len(next.awaited) > 0 && next.wave == 0:
		return fmt.Sprintf("finding out what the revision changes for %s, which `reckon skip workflow/%s` leaves for later", names(next.awaited), s.Workflow.Name)
	case len(next.awaited) > 0:
		first := next.awaited.sortedByName()[0]
		text := fmt.Sprintf("wave %d waits for %s", next.wave, names(next.awaited))
		if s.Back {
			text = "going back, which waits for " + names(next.awaited)
		}
		if first.Message != "" && first.Revision == s.Revision {
			text += fmt.Sprintf(" (%s: %s)", first, first.Message)
		}
		return text
	case s.Listed != s.Revision:
		return "listing the instances"
	case len(all.in(Updating)) > 0:
		return "waiting for " + names(all.in(Updating))
	case len(s.awaitingProof(all)) > 0:
		return fmt.Sprintf("no instance is Ready on the revision yet; `reckon skip workflow/%s` tries it on more", s.Workflow.Name)
	}
	return "no instance is Ready on the revision yet"
}

func (s *State) describeFailures() string {
	failing := s.failing().Len()
	if len(s.Failures) == 0 {
		return count(failing, "instance") + " failed"
	}
	first := s.Failures[0]
	text := fmt.Sprintf("%s became %s (%s)", qualifiedName(first.Namespace, first.Name), first.State, first.Message)
	switch now := s.Instances[first.ID]; {
	case now == nil && s.Listed == s.Revision:
		text += " and has since gone"
	case now != nil && now.State == events.InstanceReady:
		text += " and is Ready again"
	}
	if failing > 1 {
		text += fmt.Sprintf(", and %d more failed", failing-1)
	}
	return text
}

func names(members fleet) string {
	var first []string
	for _, m := range members.sortedByName()[:min(len(members), mostNamed)] {
		first = append(first, m.String())
	}
	text := strings.Join(first, ", ")
	if more := len(members) - len(first); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// subject names some instances, followed by words that agree with their number.
func subject(members fleet, one, many string) string {
	if len(members) == 1 {
		return names(members) + " " + one
	}
	return names(members) + " " + many
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
