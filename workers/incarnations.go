package workers

import (
	"slices"
	"time"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

// name holds the incarnations of all the instances that have had one name, so that they are looked at in order.
type name struct {
	incarnations []*incarnation
	looking      bool
	// resync asks the next look to forget what it has cached.
	resync bool
}

// incarnation is a worker's memory of one history. Only the look at its name
// touches it, apart from the first group of fields, which change under the cache's lock.
type incarnation struct {
	// state is empty while packed is set, which it never is during a look.
	state    *engine.State
	packed   *packedState
	sequence uint64
	// knownHead is the highest sequence that the log is known to have for it.
	knownHead uint64
	// gapReported asks the next look to check that the log still has all that the state came from.
	gapReported bool
	// headInDoubt asks it to check where the history ends.
	headInDoubt bool

	id events.HistoryID
	// instance is set for one that has no history yet.
	instance events.Instance
	// stale means that the history must be read again, and inherited that another worker may have written its last record.
	stale, inherited bool
	// unchecked means that the instance has not been read since the history was. If JetStream
	// was rolled back, so was the world's copy, and only the checkpoint in the cluster shows it.
	unchecked bool
	// loaded is the query serial at the last read of the history. Answers from before it may be older than the history.
	loaded uint64

	retries map[string]*retryState
	// results are those of commands, until a record has them.
	results   []result
	baseline  baseline
	podChecks map[events.Ref]*podCheck
	// engineCache is kept only during a run, or for an instance with targets.
	engineCache *engine.Cache
	targets     *targetsCache

	// foreignUIDs are objects that bear its stamp, but that the history did not make or no longer manages.
	foreignUIDs []string
	// snapshots are those that the history has, oldest first.
	snapshots []snapshot
	// observed is the trace of the instance's observation as of the last turn, so that each observation is linked to once.
	observed string
	// checkedParent is the incarnation that made this instance, once it is known not to be part of an endless recursion.
	checkedParent string

	// affected is the last trial which showed that the Workflow's newest revision changes something.
	affected trial
	health   instanceHealth

	// checkpointConfigMap is nil until it has been read.
	checkpointConfigMap *checkpointConfigMap
	dependent           dependentState
	progress            progress
	// restoresSeen is [projections.World.Restores] as of the last check of the dependent.
	restoresSeen int
	// ownersVersion is the API version to which its objects' owner references were last brought, if any.
	ownersVersion string
	// revisionMissed is when a revision that the history rests on was first found not to be stored.
	revisionMissed time.Time
	// forgetAt is when an ended incarnation may leave memory.
	forgetAt time.Time
}

// incarnationsOf needs the lock.
func (c *cache) incarnationsOf(key events.Key) []*incarnation {
	if n := c.names[key]; n != nil {
		return n.incarnations
	}
	return nil
}

// track finds or adds the incarnation of a history. It needs the lock.
func (c *cache) track(id events.HistoryID) *incarnation {
	if c.names[id.Key] == nil {
		c.names[id.Key] = &name{}
	}
	n := c.names[id.Key]
	for _, inc := range n.incarnations {
		if inc.id == id {
			return inc
		}
	}
	inc := &incarnation{id: id, state: &engine.State{}}
	n.incarnations = append(n.incarnations, inc)
	return inc
}

// untrack needs the lock.
func (c *cache) untrack(inc *incarnation) {
	n := c.names[inc.id.Key]
	n.incarnations = slices.DeleteFunc(n.incarnations, func(other *incarnation) bool { return other == inc })
	if len(n.incarnations) == 0 && !n.looking {
		delete(c.names, inc.id.Key)
	}
}

// NoteHead says that a history has a record at a sequence. It is how a worker learns of another's appends.
func (w *Worker) NoteHead(id events.HistoryID, sequence uint64) {
	if id.Rollout {
		w.locked(func() { w.noteRolloutHead(id, sequence) })
	} else if w.owns(id.Key) {
		w.locked(func() { w.noteHead(id, sequence) })
	}
}

// noteHead needs the lock.
func (w *Worker) noteHead(id events.HistoryID, sequence uint64) {
	inc := w.track(id)
	inc.knownHead = max(inc.knownHead, sequence)
	if inc.knownHead > inc.sequence && !w.names[id.Key].looking {
		w.enqueue(id.Key, urgent)
	}
}

// NoteGap says that a history may have lost a record since it was read.
func (w *Worker) NoteGap(id events.HistoryID) {
	w.locked(func() {
		for _, inc := range w.incarnationsOf(id.Key) {
			inc.gapReported = inc.gapReported || inc.id == id
			w.enqueue(id.Key, bulk)
		}
	})
}
