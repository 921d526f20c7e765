package sim

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// The guarantees, as a failure names them.
const (
	convergence   = "convergence"
	oneRun        = "one active run"
	oneRevision   = "one revision in a run"
	order         = "order"
	deduplication = "deduplication"
	isolation     = "isolation"
	noOrphans     = "no orphans"
	noWrongDelete = "no wrong deletes"
	teardownEnds  = "teardown ends"
	holds         = "holds"
	replay        = "replay"
	quietAtRest   = "quiet at rest"
	secretValues  = "secret values"
	dataIsKept    = "data is kept"
	readyIsTrue   = "Ready is true"
	workIsBounded = "work is bounded"
	noPanic       = "no panic"
)

// life is one incarnation, as the cluster shows it.
type life struct {
	revision *workflow.Revision
	instance events.Instance
	key      model.Key
	// These mean that a user asked for less than the guarantees give.
	orphaned, abandoned, skipped bool
	// deleted means that someone has deleted it, and no restore has taken that back.
	deleted bool
	// untidy means that it is going in some other way than by an ordinary deletion, or would if it went now. Its data may then be kept.
	untidy bool
	// unselected means that it has left the selector, which asks for a teardown that a later orphaning cannot take back.
	unselected bool
	// lostRecords means that the log has lost some of its history, and unheard that nothing has been recorded of it since.
	lostRecords, unheard bool
	// droppedInputs means that its history has ended once, which leaves no inputs for an instance that comes back.
	droppedInputs bool
	// recovering means that the cluster or the log has gone back in time, and things have not come to rest since.
	recovering bool
	// undeleted means that it is recovering from a restore of etcd that took its deletion back.
	undeleted bool
	// hadTeardown means that one has begun, even if the instance has come back since.
	hadTeardown bool
	// idle means that nothing calls for a run.
	idle bool
	// approvals counts those that users have given.
	approvals int
	// undoRefused means that a handler gave up on an undo.
	undoRefused bool
	// helped counts the requests that users made to get it going again.
	helped map[events.Action]int
	// plans has the plan of each run, which a checkpoint may carry past the loss of its records.
	plans map[int]string
	// succeeded has the plan/step of each Job and call that has, and leftOut those that read a resource which is left out.
	succeeded, leftOut map[string]bool
	once               map[string]*success
	// lost has the objects with data that others have deleted.
	lost map[place]*work
	// held has, for each use with a hold, the UID of the object that it has always meant, or "" if that is unclear.
	held    map[string]string
	windows windowLedger
	reports reportLedger
	// These let it go out of turn in a rollout.
	wasPinned, hasFailed bool
}

// work is an object that Reckon made or adopted.
type work struct {
	place
	uid      string
	life     *life
	resource string
	step     string
	retain   bool
	// command is the highest number that has changed it, and run the last run that has.
	command int64
	run     int
	// data means that it holds data itself, and generated has a Secret's random keys.
	data      bool
	generated []string
	// hook is the occasion that a chart's hook was made for, and password that of the model chart's Secret.
	ofChart        bool
	hook, password string
	// release is the id of the release that it belongs to.
	release string
	// served means that its instance has been Ready with it, and givenUp that a run has since let go of it.
	served, givenUp bool
	// approved means that a person has agreed to its deletion, and replaceable to an empty one in its place.
	approved, replaceable bool
	// doomed means that Reckon has rightly deleted it, and kept that its teardown has ended without doing so.
	doomed, kept bool
	// tornDown means that a teardown has recorded its delete, and has not since chosen to keep it.
	tornDown bool
	// dropped means that it is a Job that was deleted or given up.
	dropped bool
	// returned means that a restore of etcd has taken its deletion back.
	returned bool
	// versionTakenBack is the resource version that it had when a restore of etcd last changed it.
	versionTakenBack uint64
	// unrecorded means that the record of its creation has been lost.
	unrecorded bool
	// excused says why it may outlast its incarnation.
	excused string
	// orphaned means that it was there when its instance was deleted with --cascade=orphan, and spared that it had an owner reference then.
	orphaned, spared bool
	// stripped means that it has been without its labels.
	stripped bool
	// late means that it appeared after its command was given up. Stray means that, or that a restore brought it back.
	late, stray bool
}

// checker judges what happens in the clusters. It takes from Reckon only the
// command that each request belongs to, and uses none of the engine's logic.
type checker struct {
	*simulation
	lives   []*life
	byID    map[string]*life    // by incarnation
	works   map[string]*work    // by UID
	jobs    map[model.Key]*work // the last of each name to start
	active  map[events.HistoryID]int
	effects []*effect
	ledgers ledgers
	// unadopted has, by UID, who had adopted each object when a restore of etcd took that back and left the instance.
	unadopted map[string]*life
	// commands has the id of each command, and doubted the ids of those that were in doubt.
	commands map[issued]string
	doubted  map[string]bool
	// stepOf has the plan/step of each command, by id.
	stepOf map[string]string
	// marked says of each run whether it applies the second edition.
	marked map[runOf]bool
	// tried has the editions that have been in force, beside the first of each Workflow.
	tried map[*edition]bool
	// outgrown has those of them that every instance has since left behind.
	outgrown map[*edition]bool
	// drafted has those that users have written, whether or not they came into force.
	drafted map[*edition]bool
	// allowedBreaking means that a user has let a once step run again under another name.
	allowedBreaking bool
	// livesAtEdit counts the incarnations that there had been at the last edit of a Workflow.
	livesAtEdit int
	// livesAtRemoval counts those that there had been when each field of an accepted revision was last edited away.
	livesAtRemoval map[string]int
	effort         effort
	fleet          fleetLedger
	servers        serverLedger
	pods           podLedger
	charts         chartLedger
	// secrets are the values that must not leak.
	secrets []string
	// resting means that Reckon has nothing to do, and healed that faults have stopped.
	resting, healed bool
}

type issued struct {
	life   *life
	number int64
}

func newChecker(s *simulation) *checker {
	return &checker{
		simulation: s, byID: map[string]*life{}, works: map[string]*work{}, jobs: map[model.Key]*work{}, tried: map[*edition]bool{}, drafted: map[*edition]bool{},
		effort: effort{map[place]int{}, map[repeat]int{}},
		active: map[events.HistoryID]int{}, commands: map[issued]string{}, ledgers: ledgers{}, doubted: map[string]bool{},
		stepOf: map[string]string{}, marked: map[runOf]bool{}, fleet: newFleetLedger(), servers: newServerLedger(), pods: newPodLedger(),
		charts:    newChartLedger(),
		unadopted: map[string]*life{}, livesAtRemoval: map[string]int{}, outgrown: map[*edition]bool{},
	}
}

func manages(revision *workflow.Revision, object *model.Object) bool {
	return object != nil && object.Key.Kind == revision.Kind.Kind && object.Key.Group == revision.Kind.Group && revision.Selector.Matches(labels.Set(object.Labels))
}

// stored gives the instance, or nil if it is gone.
func (c *checker) stored(l *life) *model.Object {
	if object := c.hub.Find(l.key); object != nil && object.UID == l.instance.UID {
		return object
	}
	return nil
}

// object gives the instance, or nil if it is gone or no longer the workflow's.
func (c *checker) object(l *life) *model.Object {
	if object := c.stored(l); manages(l.revision, object) && !c.withdrawn(l.revision) {
		return object
	}
	return nil
}

func (c *checker) alive(l *life) bool {
	object := c.object(l)
	return object != nil && !object.Terminating()
}

func (c *checker) livesOf(object *model.Object) []*life {
	return where(c.lives, func(l *life) bool { return l.instance.UID == object.UID })
}

func (c *checker) noteInstance(object *model.Object) {
	for _, revision := range c.suite.revisions {
		if !manages(revision, object) {
			continue
		}
		i := slices.IndexFunc(c.lives, func(l *life) bool { return l.instance.UID == object.UID && l.revision == revision })
		if i < 0 {
			instance := events.Instance{Ref: refOf(events.Local, object.Key), UID: object.UID, Workflow: revision.Name}
			l := &life{revision: revision, key: object.Key, instance: instance, plans: map[int]string{}}
			l.succeeded, l.leftOut, l.once, l.lost = map[string]bool{}, map[string]bool{}, map[string]*success{}, map[place]*work{}
			i, c.lives, c.byID[l.instance.Incarnation()] = len(c.lives), append(c.lives, l), l
		}
		c.noteHeld(c.lives[i], object)
	}
}
