package engine

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// State is all that a history says about its incarnation. The zero value is an
// empty history. What it points to is never changed, only replaced, so a state
// that has been handed out stays valid.
type State struct {
	Instance events.Instance `json:"instance"`
	// Position, Record and Time are those of the last record.
	Position int64     `json:"position"`
	Record   string    `json:"record"`
	Time     time.Time `json:"time"`
	Created  time.Time `json:"born"`

	// Desired is the newest inputs, Attempted those of the latest converging
	// run, and Succeeded those of the last that succeeded.
	Desired   *events.Inputs    `json:"desired,omitempty"`
	Attempted *events.Inputs    `json:"attempted,omitempty"`
	Succeeded *events.Inputs    `json:"succeeded,omitempty"`
	Versions  map[string]uint64 `json:"versions,omitempty"`
	Awaited   events.Problem    `json:"awaited,omitzero"`
	// Converged means that the cluster still follows Succeeded: no converging run has issued a command since.
	Converged bool `json:"converged,omitempty"`
	// Converging is the number of the run that began the latest change. An entry with an earlier run has not been brought to
	// that change yet. Expected is the number of objects that the change should leave in each target.
	Converging int            `json:"converging,omitempty"`
	Expected   map[string]int `json:"expected,omitempty"`
	Excluded   exclusions     `json:"spared,omitzero"`

	// WaitValues holds what wait steps read of "self" and each use, as last recorded.
	WaitValues map[string]json.RawMessage `json:"waitValues,omitempty"`
	// Reruns counts the converging runs in a row that may each have caused the next.
	Reruns streak `json:"reruns,omitzero"`

	// Runs holds the latest run and those that are unfinished or failed, oldest first.
	Runs        []*Run          `json:"runs,omitempty"`
	LastRun     int             `json:"lastRun,omitempty"`
	Queue       []events.Queued `json:"queue,omitempty"`
	LastCommand int64           `json:"lastCommand,omitempty"`

	Objects Inventory          `json:"objects,omitzero"`
	Pending map[int64]*Pending `json:"pending,omitempty"`
	// Doubted lists the ids of applies that may still land, and so create something to sweep.
	Doubted []string `json:"doubted,omitempty"`
	// KeptObjects lists those that were left in the cluster on purpose while there were doubts. One may bear the stamp
	// of such an apply for good, long after the record that left it has been trimmed.
	KeptObjects []events.Ref `json:"keptObjects,omitempty"`
	// Removed is what the latest change deleted or gave up.
	Removed []Removal `json:"removed,omitempty"`

	ClusterScoped []string                      `json:"clusterScoped,omitempty"`
	MissingKinds  []string                      `json:"missingKinds,omitempty"`
	Targets       map[string]events.TargetState `json:"targets,omitempty"`
	// DataKinds are those whose objects are instances that hold data, and so never get an owner reference.
	DataKinds []string `json:"dataKinds,omitempty"`
	// Behind holds the targets that a run went on without.
	Behind map[string]bool `json:"behind,omitempty"`

	// Releases are in the order of their ids. ChartKinds lists every kind that one of them has rendered.
	Releases   []*Release         `json:"releases,omitempty"`
	ChartKinds []events.ChartKind `json:"chartKinds,omitempty"`
	// UnusedRenders lists the targets that may have saved renders which are no longer needed.
	UnusedRenders []string `json:"unusedRenders,omitempty"`

	// Once says, for each once step that has started, whether it is done. It and Outputs go by plan/step.
	Once      map[string]bool            `json:"once,omitempty"`
	Outputs   map[string]json.RawMessage `json:"outputs,omitempty"`
	Undo      []events.Call              `json:"undo,omitempty"`
	Schedules map[string]events.Schedule `json:"schedules,omitempty"`

	// StoredHealth is nil until there is something to keep. Read it through [State.Health].
	StoredHealth *Health `json:"health,omitempty"`
	// Resumed is the run that was last taken up again, unless another has started since.
	Resumed int `json:"resumed,omitempty"`

	// OnceInDoubt holds the once steps that may have succeeded in a lost run, each with the name of its Job if it has one.
	OnceInDoubt map[string]string `json:"onceInDoubt,omitempty"`
	// Overlays are the resources that a requested, scheduled or onFailure run has left with a step's `with` in place.
	Overlays []events.Overlay `json:"overlays,omitempty"`

	Answers []Answer `json:"answers,omitempty"`
	// ForgottenUntil is the time of the newest request that no longer fits in Answers.
	ForgottenUntil time.Time `json:"forgotten,omitzero"`
	Suspended      bool      `json:"suspended,omitempty"`
	Adopting       bool      `json:"adopting,omitempty"`

	Deletion  *events.Deletion `json:"deletion,omitempty"`
	DeletedAt time.Time        `json:"deletedAt,omitzero"`
	Abandoned bool             `json:"abandoned,omitempty"`
	// HasDependent means that the ConfigMap of [events.DependentMade] exists.
	HasDependent bool `json:"hasDependent,omitempty"`
	// AbandonedTargets lists the targets that the teardown has abandoned.
	AbandonedTargets []string `json:"givenUp,omitempty"`
	Ended            bool     `json:"ended,omitempty"`

	Checkpoint *events.Checkpoint `json:"checkpoint,omitempty"`
	// SavedWorkHash is the hash of the open work in that checkpoint.
	SavedWorkHash string `json:"saved,omitempty"`
	// RecentCheckpoints tell whether a checkpoint in the cluster comes from this history.
	RecentCheckpoints []checkpointID `json:"marks,omitempty"`
	// FoundCheckpoint comes from records that were lost. It is restored once the inputs are known.
	FoundCheckpoint *events.Checkpoint `json:"found,omitempty"`
	// HistoryLost means that records were lost, so the stamps in the cluster count for more than the inventory.
	HistoryLost bool `json:"incomplete,omitempty"`
	// SucceededPartial means that Succeeded was rebuilt from a checkpoint that did not have all of it.
	SucceededPartial bool `json:"guessed,omitempty"`
}

// Pending is a command with no final result.
type Pending struct {
	events.Command
	InDoubt bool `json:"inDoubt,omitempty"`
	// Delay is the latest result, if the command has been tried.
	Delay *events.Result `json:"delay,omitempty"`
	// NotBefore is the time for which that result asked to be left alone, if it did.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Response is the newest that is known to a command that polls.
	Response json.RawMessage `json:"response,omitempty"`
}

// Answer is what became of a request.
type Answer struct {
	ID     string        `json:"id"`
	Action events.Action `json:"action,omitempty"`
	By     string        `json:"by,omitempty"`
	// Unverified means that By is only a claim.
	Unverified bool      `json:"unverified,omitempty"`
	At         time.Time `json:"at,omitzero"`
	Accepted   bool      `json:"accepted"`
	Message    string    `json:"message"`
	// Run is the run that the request started or acted on, and Phase how that run stands.
	Run   int   `json:"run,omitempty"`
	Phase Phase `json:"phase,omitempty"`
}

// checkpointID identifies a checkpoint.
type checkpointID struct {
	Position int64  `json:"position"`
	Record   string `json:"record"`
}

// Removal is an object that has left the inventory. Kept is empty if it was deleted.
type Removal struct {
	Object   events.Ref    `json:"object"`
	Resource string        `json:"resource,omitempty"`
	Kept     events.Reason `json:"kept,omitempty"`
	Message  string        `json:"message,omitempty"`
}

// Clone returns a state that can be folded further without changing this one.
func (s *State) Clone() *State {
	clone := *s
	clone.Pending = maps.Clone(s.Pending)
	clone.Behind = maps.Clone(s.Behind)
	clone.Once = maps.Clone(s.Once)
	clone.OnceInDoubt = maps.Clone(s.OnceInDoubt)
	clone.Overlays = slices.Clone(s.Overlays)
	clone.Outputs = maps.Clone(s.Outputs)
	clone.Schedules = maps.Clone(s.Schedules)
	clone.Answers = slices.Clone(s.Answers)
	clone.Undo = slices.Clone(s.Undo)
	clone.Queue = slices.Clone(s.Queue)
	clone.RecentCheckpoints = slices.Clip(s.RecentCheckpoints)
	clone.Doubted = slices.Clip(s.Doubted)
	clone.KeptObjects = slices.Clone(s.KeptObjects)
	clone.Removed = slices.Clip(s.Removed)
	clone.Runs = make([]*Run, len(s.Runs))
	for i, run := range s.Runs {
		clone.Runs[i] = run.clone()
	}
	return &clone
}

// Commands returns the pending commands in the order in which they were issued.
func (s *State) Commands() []*Pending {
	if len(s.Pending) == 0 {
		return nil
	}
	commands := slices.AppendSeq(make([]*Pending, 0, len(s.Pending)), maps.Values(s.Pending))
	slices.SortFunc(commands, func(a, b *Pending) int { return cmp.Compare(a.Number, b.Number) })
	return commands
}

// InPlay returns the inputs that a decision may still read.
func (s *State) InPlay() []*events.Inputs {
	all := make([]*events.Inputs, 0, 3+len(s.Runs))
	add := func(inputs *events.Inputs) {
		if inputs != nil && !slices.Contains(all, inputs) {
			all = append(all, inputs)
		}
	}
	add(s.Desired)
	add(s.Attempted)
	add(s.Succeeded)
	for _, run := range s.Runs {
		add(run.Inputs)
	}
	return all
}

// Outdated reports whether the newest inputs have yet to be attempted.
func (s *State) Outdated() bool {
	return s.Desired != nil && (s.Attempted == nil || s.Attempted.Hash != s.Desired.Hash)
}

// Answered reports whether a request has been settled.
func (s *State) Answered(id string) bool {
	return slices.ContainsFunc(s.Answers, func(answer Answer) bool { return answer.ID == id })
}

// Lacks reports whether a checkpoint of this incarnation comes from records that the history does not have.
func (s *State) Lacks(checkpoint events.Checkpoint) bool {
	if checkpoint.Incarnation != s.Instance.Incarnation() {
		return false
	}
	if len(s.RecentCheckpoints) == keptCheckpoints && checkpoint.Position < s.RecentCheckpoints[0].Position {
		return false
	}
	return !slices.Contains(s.RecentCheckpoints, checkpointID{checkpoint.Position, checkpoint.Record})
}

// Reachable reports whether commands can be sent to a target.
func (s *State) Reachable(target string) bool {
	return target == events.Local || s.Targets[target].Online
}

// WantedIn reports whether a living instance selects a target that is still the cluster that it knew.
func (s *State) WantedIn(name string) bool {
	return s.Deletion == nil && s.Desired != nil && !s.Targets[name].Moved &&
		slices.ContainsFunc(s.Desired.Targets, func(target events.Target) bool { return target.Name == name })
}

// targetsToSearch lists the targets where a teardown must look for stamped objects,
// because the records of what was made there are lost.
func (s *State) targetsToSearch() []string {
	if !s.HistoryLost || s.Deletion == nil || s.Deletion.Orphan || s.Abandoned {
		return nil
	}
	var names []string
	for _, inputs := range s.InPlay() {
		for _, target := range inputs.Targets {
			if !s.Targets[target.Name].Deleted && !slices.Contains(s.AbandonedTargets, target.Name) {
				names = append(names, target.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// put stores into a map that may not have been made yet.
func put[K comparable, V any, M ~map[K]V](into *M, key K, value V) {
	if *into == nil {
		*into = M{}
	}
	(*into)[key] = value
}

// sortedKeys allocates nothing for an empty map, which most are.
func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

// keepLast appends to a list that holds only its newest elements.
func keepLast[T any](list []T, item T, limit int) []T {
	list = append(list, item)
	return list[max(0, len(list)-limit):]
}
