package events

import "time"

// WindowAwaited says why a run may not take its next step yet.
type WindowAwaited struct {
	event
	Run int `json:"run"`
	Problem
	// Opens is zero if time alone will not end the wait.
	Opens time.Time `json:"opens,omitzero"`
}

// WindowPassed lets a run take its steps. Unless the window was skipped, that lasts only until a person has held the run up.
type WindowPassed struct {
	event
	Run     int  `json:"run"`
	Skipped bool `json:"skipped,omitempty"`
	// Message says why, if that is not because the window is open.
	Message string `json:"message,omitempty"`
}

// WindowsChecked says, by plan, what is wrong with the windows that the newest inputs give.
type WindowsChecked struct {
	event
	Errors map[string]string `json:"errors,omitempty"`
}
