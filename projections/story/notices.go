package story

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

func (s scene) notice(event events.Event) Line {
	switch e := event.(type) {
	case events.NoticeRaised:
		return detail("raised the notice %s (%s)", e.Type, e.ID).in(e.Run, "")
	case events.NoticeSent:
		notice := s.unsent(e.ID)
		if e.Among > 1 {
			return say(Plain, "sent the notice %s (%s), in a message with %d others", notice.Type, e.ID, e.Among-1).in(notice.Run, "")
		}
		return say(Plain, "sent the notice %s (%s)", notice.Type, e.ID).in(notice.Run, "")
	case events.NoticesDelayed:
		return say(Bad, "a notice cannot be sent: %s", e.Message)
	case events.NoticeClosed:
		if e.Dropped != "" {
			return say(Bad, "dropped the notice %s (%s): %s", s.unsent(e.ID).Type, e.ID, e.Dropped)
		}
		return detail("every receiver has the notice %s", e.ID)
	}
	return Line{}
}

func (s scene) unsent(id string) events.Notice {
	unsent := s.before.Notices().Unsent
	if s.rolloutBefore != nil {
		unsent = s.rolloutBefore.Notices.Unsent
	}
	if i := slices.IndexFunc(unsent, func(notice events.Notice) bool { return notice.ID == id }); i >= 0 {
		return unsent[i]
	}
	return events.Notice{}
}
