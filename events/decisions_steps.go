package events

import (
	"encoding/json"
	"time"
)

// StepID names a step of a run.
type StepID struct {
	Run  int    `json:"run"`
	Step string `json:"step"`
}

// StepStarted begins a step.
type StepStarted struct {
	event
	StepID
	Once bool `json:"once,omitempty"`
	// Items is the step's forEach list, which is taken one item at a time, or by a group Parallel at a time.
	Items    []json.RawMessage `json:"items,omitempty"`
	Parallel int               `json:"parallel,omitempty"`
}

// StepWaited says what a step now waits for. With no problem, it is only waiting for its commands.
type StepWaited struct {
	event
	StepID
	Problem
}

// StepApproved lets an approve step finish.
type StepApproved struct {
	event
	StepID
}

// StepRetried ends a failed attempt and sets the time of the next.
type StepRetried struct {
	event
	StepID
	Problem
	At time.Time `json:"at"`
}

// ItemStarted begins an item of a group, and adds its steps to the run.
type ItemStarted struct {
	event
	StepID
	Index int `json:"index"`
	// Item is what it is called in its steps' names, which are GROUP/ITEM/STEP.
	Item  string        `json:"item"`
	Steps []PlannedStep `json:"steps"`
}

// ItemFinished moves a step on to its next item.
type ItemFinished struct {
	event
	StepID
	// Item is set if the step is a group.
	Item   string          `json:"item,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
}

// StepSucceeded ends a step.
type StepSucceeded struct {
	event
	StepID
	Output json.RawMessage `json:"output,omitempty"`
}

// StepSkipped ends a step that did not do its work.
type StepSkipped struct {
	event
	StepID
	Problem
	// Resources are those that the rest of the change must then leave alone.
	Resources []string `json:"resources,omitempty"`
}

// StepFailed ends a step that has no attempt left.
type StepFailed struct {
	event
	StepID
	Problem
}

// StepRenamed gives a step what it had done under a former name. From and To are plan/step.
type StepRenamed struct {
	event
	From string `json:"from"`
	To   string `json:"to"`
	// Handler is set if the step's calls of that handler move. Otherwise what moves is its output, and the note that it ran once.
	Handler string `json:"handler,omitempty"`
}

// BatchStarted names the targets, or else the items, that a step takes next.
type BatchStarted struct {
	event
	StepID
	Targets []string `json:"targets,omitempty"`
	Objects []Ref    `json:"objects,omitempty"`
}

// BatchFinished ends a batch, with the failures that the step tolerates.
type BatchFinished struct {
	event
	StepID
	// Failed goes by target. FailedObjects is for a batch of items.
	Failed        map[string]Problem `json:"failed,omitempty"`
	FailedObjects []Problem          `json:"failedObjects,omitempty"`
}

// JobRecovered gives a once step the Job that it started in a part of the history that was lost.
type JobRecovered struct {
	event
	StepID
	Object Ref `json:"object"`
}
