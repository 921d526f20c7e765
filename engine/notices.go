package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// Notices is what the receivers of a Workflow's notify have yet to be told of an instance or a rollout. No decision reads it.
type Notices struct {
	// Unsent holds, oldest first, those that some receiver lacks. Delay is why, once that is known.
	Unsent []events.Notice `json:"unsent,omitempty"`
	Delay  string          `json:"delay,omitempty"`
	// Troubles has the subject of each failure or degradation that no recovery has followed.
	Troubles []string `json:"troubles,omitempty"`
}

// Notices must not be changed.
func (s *State) Notices() Notices { return s.Health().Notices }

// IsFinal reports whether no worker needs the history any more.
func (s *State) IsFinal() bool {
	return s.Ended && len(s.Doubted) == 0 && len(s.Notices().Unsent) == 0
}

// Raise adds a notice to the record that it follows from, so that the history has both or neither.
func (o Outcome) Raise(notice events.Notice) {
	raised := events.NoticeRaised{Notice: notice}
	o.Record.Facts = append(o.Record.Facts, raised)
	f := folder{State: o.State}
	f.foldNotices(raised)
}

func (f *folder) foldNotices(event events.Event) {
	if notices, isAboutNotices := f.Notices().After(event); isAboutNotices {
		f.editHealth().Notices = notices
	}
}

// After gives the notices as an event leaves them, and changes nothing.
func (n Notices) After(event events.Event) (_ Notices, isAboutNotices bool) {
	switch e := event.(type) {
	case events.NoticeRaised:
		n.raise(e.Notice)
	case events.NoticeSent:
		n.Unsent, n.Delay = slices.Clone(n.Unsent), ""
		if i := slices.IndexFunc(n.Unsent, hasID(e.ID)); i >= 0 {
			n.Unsent[i].SentTo = append(slices.Clip(n.Unsent[i].SentTo), e.Receiver)
		}
	case events.NoticesDelayed:
		n.Delay = e.Message
	case events.NoticeClosed:
		n.Unsent = slices.DeleteFunc(slices.Clone(n.Unsent), hasID(e.ID))
		if len(n.Unsent) == 0 {
			n.Unsent, n.Delay = nil, ""
		}
	default:
		return n, false
	}
	return n, true
}

func hasID(id string) func(events.Notice) bool {
	return func(notice events.Notice) bool { return notice.ID == id }
}

func (n *Notices) raise(notice events.Notice) {
	if len(notice.To) > 0 && !slices.ContainsFunc(n.Unsent, hasID(notice.ID)) {
		n.Unsent = append(slices.Clip(n.Unsent), notice)
	}
	if notice.Type == events.NoticeApproval {
		return
	}
	n.Troubles = slices.DeleteFunc(slices.Clone(n.Troubles), func(subject string) bool { return subject == notice.Subject })
	if notice.Type != events.NoticeRecovered {
		n.Troubles = append(n.Troubles, notice.Subject)
	}
	if len(n.Troubles) == 0 {
		n.Troubles = nil
	}
}
