package rollout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// Phase is where an instance stands in a rollout.
type Phase string

// The phases.
const (
	// Unseen means that its worker has yet to say what the revision would do to it.
	Unseen Phase = "Unseen"
	// Waiting means that it waits for its turn.
	Waiting Phase = "Waiting"
	// Deferred means that the rollout goes on without it for now, as when it is suspended.
	Deferred Phase = "Deferred"
	Updating Phase = "Updating"
	Updated  Phase = "Updated"
	Failed   Phase = "Failed"
	Pinned   Phase = "Pinned"
)

// member is an instance with its place in the rollout.
type member struct {
	*Instance
	phase Phase
	// wave counts from 1.
	wave int
	// admitted means that it was given the revision, and did not take it because it changes nothing.
	admitted bool
	// counts means that the rollout waits for it, and halts if it fails. Of one that waits, it says what would be.
	counts bool
	// wasMoved means that a rollout which this one replaced had given it the revision that it runs.
	wasMoved bool
}

// isProof is true of an instance that the revision has changed, and that has been Ready since.
func (m *member) isProof() bool { return m.admitted && m.Done }

// fleet is some of the instances, in no order. Whatever is recorded or shown of one is sorted first.
type fleet []*member

func (s *State) fleet() fleet {
	waveOf, admitted := s.Policy.WaveFinder(), s.MovedTo(s.Revision)
	members := make([]member, 0, len(s.Instances))
	all := make(fleet, 0, len(s.Instances))
	for id, instance := range s.Instances {
		m := member{Instance: instance, wave: waveOf(instance.Labels) + 1, admitted: admitted.Has(id)}
		m.wasMoved = !m.admitted && instance.Revision != s.Stable && s.HasMoved(id)
		switch {
		case m.admitted:
			m.counts = !s.Excused.Has(id)
		case m.wasMoved: // an excuse from the replaced rollout lasts only until the instance is Ready
			m.counts = !s.Excused.Has(id) || instance.State == events.InstanceReady && !instance.Blocked
		default:
			m.counts = !instance.isUnwell() && !instance.Blocked
		}
		m.phase = s.phaseOf(m)
		members = append(members, m)
		all = append(all, &members[len(members)-1])
	}
	s.deferUnwell(all)
	return all
}

func (s *State) phaseOf(m member) Phase {
	failed, excused := s.Failed.Has(m.ID), s.Excused.Has(m.ID)
	switch {
	case failed && !excused:
		return Failed
	case m.Latest != s.Revision && s.Skipped.Has(m.ID):
		return Deferred
	case m.Latest != s.Revision:
		return Unseen
	case m.Pin != "":
		return Pinned
	case failed && !m.Done:
		return Failed
	case m.admitted && m.counts && !m.Done:
		return Updating
	case m.Revision == s.Revision:
		return Updated
	case s.Allows(s.Revision, m.ID):
		return Updating
	case m.Suspended:
		return Deferred
	}
	return Waiting
}

// deferUnwell keeps an untried revision from reaching a whole fleet that is unwell. Such instances cannot
// halt the rollout, so until some instance is Ready on the revision they try it one batch at a time.
func (s *State) deferUnwell(f fleet) {
	if slices.ContainsFunc(f, (*member).isProof) || !slices.ContainsFunc(f, s.isTrying) {
		return
	}
	for _, m := range f {
		if m.phase == Waiting && !m.counts {
			m.phase = Deferred
		}
	}
}

// isTrying is true of an unwell instance that has been given the revision, and may yet become Ready on it.
func (s *State) isTrying(m *member) bool {
	return m.admitted && !m.counts && m.State != events.InstanceStalled && (m.phase == Updating || m.phase == Updated) && !s.Skipped.Has(m.ID)
}

// awaitingProof gives the instances that deferUnwell holds back.
func (s *State) awaitingProof(all fleet) fleet {
	return all.in(Deferred).where(func(m *member) bool { return !m.Suspended && m.Latest == s.Revision })
}

func (f fleet) where(match func(*member) bool) fleet {
	var found fleet
	for _, m := range f {
		if match(m) {
			found = append(found, m)
		}
	}
	return found
}

func (f fleet) in(phases ...Phase) fleet {
	return f.where(func(m *member) bool { return slices.Contains(phases, m.phase) })
}

func (f fleet) ofWave(wave int) fleet { return f.where(func(m *member) bool { return m.wave == wave }) }

func (f fleet) set() events.InstanceSet {
	ids := make([]string, len(f))
	for i, m := range f {
		ids[i] = m.ID
	}
	return events.NewInstanceSet(ids...)
}

func byName(a, b *member) int {
	return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name), strings.Compare(a.ID, b.ID))
}

func (f fleet) sortedByName() fleet { return slices.SortedFunc(slices.Values(f), byName) }

// inTurn puts first the instances that can best show whether the revision is good.
func (f fleet) inTurn() fleet {
	rank := func(m *member) int {
		switch {
		case !m.counts:
			return 3
		case m.State == events.InstanceReady:
			return 1
		case m.wasMoved: // the revision may be what it is waiting for
			return 0
		}
		return 2
	}
	return slices.SortedFunc(slices.Values(f), func(a, b *member) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), byName(a, b)) })
}
