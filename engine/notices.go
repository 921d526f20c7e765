package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// Notices is what the receivers of a Workflow's notify have yet to be told of an instance. No decision reads it.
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
	switch e := event.(type) {
	case events.NoticeRaised:
		f.noticeRaised(e.Notice)
	case events.NoticeSent:
		notices := f.editNotices()
		if i := slices.IndexFunc(notices.Unsent, hasID(e.ID)); i >= 0 {
			notices.Unsent[i].SentTo = append(slices.Clip(notices.Unsent[i].SentTo), e.Receiver)
		}
		notices.Delay = ""
	case events.NoticesDelayed:
		f.editNotices().Delay = e.Message
	case events.NoticeClosed:
		notices := f.editNotices()
		notices.Unsent = slices.DeleteFunc(notices.Unsent, hasID(e.ID))
		if len(notices.Unsent) == 0 {
			notices.Unsent, notices.Delay = nil, ""
		}
	}
}

func hasID(id string) func(events.Notice) bool {
	return func(notice events.Notice) bool { return notice.ID == id }
}

// editNotices replaces the notices with a copy that the caller may change.
func (f *folder) editNotices() *Notices {
	notices := &f.editHealth().Notices
	notices.Unsent, notices.Troubles = slices.Clone(notices.Unsent), slices.Clone(notices.Troubles)
	return notices
}

func (f *folder) noticeRaised(notice events.Notice) {
	notices := f.editNotices()
	if len(notice.To) > 0 && !slices.ContainsFunc(notices.Unsent, hasID(notice.ID)) {
		notices.Unsent = append(notices.Unsent, notice)
	}
	if notice.Type == events.NoticeApproval {
		return
	}
	notices.Troubles = slices.DeleteFunc(notices.Troubles, func(subject string) bool { return subject == notice.Subject })
	if notice.Type != events.NoticeRecovered {
		notices.Troubles = append(notices.Troubles, notice.Subject)
	}
	if len(notices.Troubles) == 0 {
		notices.Troubles = nil
	}
}
