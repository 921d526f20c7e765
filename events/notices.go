package events

import "time"

// NoticeType is what a notice tells of, as a Workflow's notify names it.
type NoticeType string

// The types of notices.
const (
	NoticeFailed    NoticeType = "Failed"
	NoticeApproval  NoticeType = "Approval"
	NoticeDegraded  NoticeType = "Degraded"
	NoticeRecovered NoticeType = "Recovered"
)

// Notice is something that has happened to an instance, and that people are to be told of.
type Notice struct {
	ID   string     `json:"id"`
	Type NoticeType `json:"event"`
	Time time.Time  `json:"time"`
	// Subject is the plan that has failed or recovered, unless the instance as a whole has.
	Subject string `json:"subject,omitempty"`
	Run     int    `json:"run,omitempty"`
	Plan    string `json:"plan,omitempty"`
	Step    string `json:"step,omitempty"`
	Reason  Reason `json:"reason,omitempty"`
	// Cause says what happened, and Next what to do about it.
	Cause string `json:"cause"`
	Next  string `json:"next,omitempty"`
	// To has the ids of the receivers that asked for it, and SentTo those of the receivers that have it.
	To     []string `json:"to,omitempty"`
	SentTo []string `json:"sentTo,omitempty"`
}

// NoticeRaised is a notice that follows from the rest of its record.
type NoticeRaised struct {
	event
	Notice
}

// NoticeSent says that a receiver has taken a notice, in a message that had so many.
type NoticeSent struct {
	event
	ID       string `json:"id"`
	Receiver string `json:"receiver"`
	Among    int    `json:"among"`
}

// NoticesDelayed says why a receiver does not take the notices that wait for it.
type NoticesDelayed struct {
	event
	Message string `json:"message"`
}

// NoticeClosed ends the sending of a notice. Dropped says why, if a receiver is left without it.
type NoticeClosed struct {
	event
	ID      string `json:"id"`
	Dropped string `json:"dropped,omitempty"`
}
