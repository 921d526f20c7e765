package engine

import "github.com/reckon-dev/reckon/events"

// A release has at most one pending command of each verb, and a target at most one discard. Each of these gives nil if there is none.

func (s *State) pendingOfRelease(verb events.Verb, release string) *Pending {
	return s.pendingForRelease(verb, func(chart *events.ChartCommand) bool { return chart.Release == release })
}

func (s *State) pendingRender(release string) *Pending {
	return s.pendingOfRelease(events.VerbRender, release)
}

func (s *State) pendingCRDs(release string) *Pending {
	return s.pendingOfRelease(events.VerbInstallCRDs, release)
}

func (s *State) pendingHide(release string) *Pending {
	return s.pendingOfRelease(events.VerbHide, release)
}

func (s *State) pendingHandBack(release string) *Pending {
	return s.pendingOfRelease(events.VerbHandBack, release)
}

func (s *State) pendingDiscard(target string) *Pending {
	return s.pendingForRelease(events.VerbDiscard, func(chart *events.ChartCommand) bool { return chart.Target == target })
}

func (s *State) pendingForRelease(verb events.Verb, match func(*events.ChartCommand) bool) *Pending {
	for _, pending := range s.Pending {
		if pending.Verb == verb && pending.Chart != nil && match(pending.Chart) {
			return pending
		}
	}
	return nil
}
