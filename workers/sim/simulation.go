package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	// tick is how long one step takes, and a stall how long the unlucky one in stallOneIn does.
	tick            = time.Millisecond
	stall           = 1500 * time.Millisecond
	stallOneIn      = 400
	controlledOneIn = 8
	thoroughOneIn   = 2 * controlledOneIn
	// maxSteps is far above what any seed needs, so only a hot loop reaches it.
	maxSteps = 100_000
)

func epochTime() time.Time { return time.Date(2030, time.January, 7, 9, 1, 0, 0, time.UTC) }

// site is a cluster: the hub, or a remote target.
type site struct {
	name string
	*model.Cluster
	// While cutOff is positive, nothing of Reckon's can reach it.
	cutOff int
	// wasCutOff and wasDeselected say whether it ever has been.
	wasCutOff, wasDeselected bool
}

func (s *site) describe(key model.Key) string {
	if s.name == events.Local {
		return key.String()
	}
	return key.String() + " on " + s.name
}

// act is a request of Reckon's that is taking effect.
type act struct {
	// order is nil for a request outside any command, such as a status write.
	order      *executor.Order
	sawDeleted []string
}

// pace gives the chance of each sort of thing to happen next, so that some seeds have slow watches and others slow controllers.
type pace struct{ watches, deliveries, work, chores int }

// simulation is one seed being played.
type simulation struct {
	*scheduler
	suite *Suite
	ctx   context.Context
	now   time.Time
	pace  pace
	steps int
	// controlled means that the workers look after the Workflows too, which users then edit.
	controlled bool

	hub   *site
	sites []*site
	log   model.Log
	// chartKinds are those that the log has been told to have watched.
	chartKinds []events.ChartKind

	processes []*process
	// started counts processes by role, and generation the times that all were stopped.
	started    map[string]int
	generation int
	ids        int
	entropy    *rand.ChaCha8
	// habits draws the ways in which each worker starts and rests.
	habits *rand.Rand
	// wanting are the commands that waited for a namespace or a Secret.
	wanting []events.Command
	acting  *act
	// lastEffect is when anything was last written to a cluster or a history.
	lastEffect time.Time

	users
	mishaps
	workloads
	checker *checker
	reader  reader

	// A scenario sets these. admit may refuse a write, and checked has the only guarantees that count.
	admit   func(*executor.Order) error
	checked []string

	counts  Counts
	failure *Failure
	// story is nil unless the seed is played again to be told.
	story *story
	// renames counts those of a fleet's Workflow.
	renames int
}

func (r *runner) newSimulation(schedule uint64, narrate bool) *simulation {
	s := &simulation{scheduler: &r.scheduler, suite: r.suite, ctx: context.Background(), now: epochTime(), counts: newCounts()}
	s.random = rand.New(rand.NewPCG(schedule, 0))
	s.habits = rand.New(rand.NewPCG(schedule, 0x72657374))
	s.started, s.entropy = map[string]int{}, newEntropy(schedule)
	s.panicked = func(message string) { s.fail(noPanic, "%s", message) }
	s.checker, s.reader, s.users, s.workloads = newChecker(s), newReader(), newUsers(), newWorkloads()
	if narrate {
		s.story = &story{verbose: r.verbose}
	}
	draw := func() int { return []int{2, 16, 64, 64, 256}[s.random.IntN(5)] }
	s.pace = pace{draw(), draw(), draw(), draw()}

	s.hub = s.addSite(events.Local)
	s.hub.Restore(s.suite.start)
	for _, target := range s.suite.targets {
		s.addSite(target.key.Name)
	}
	s.log.Appended, s.log.Observed, s.log.OnChartKind = s.appended, s.observed, s.watchChartKind
	// Most seeds leave out the work that costs most and varies least.
	s.controlled = s.suite.instanceBuckets == nil || schedule%controlledOneIn == 0 || s.suite.design != nil && schedule%2 == 0
	s.log.Quick = schedule%thoroughOneIn != 0
	s.storeRevisions()
	s.startAll()
	return s
}

// open starts a simulation in which all is ready for the first instance.
func (r *runner) open(schedule uint64, narrate bool) *simulation {
	s := r.newSimulation(schedule, narrate)
	s.furnish()
	s.reportTargets()
	if s.suite.fleet != nil {
		s.raiseFleet()
	}
	return s
}

func (s *simulation) storeRevisions() {
	for _, revision := range s.suite.revisions {
		_ = s.log.PutRevision(s.ctx, revision.Hash, revision.Bytes()) // The model's writes do not fail.
	}
}

func (s *simulation) clock() time.Time { return s.now }

func (s *simulation) addSite(name string) *site {
	added := &site{name: name, Cluster: model.NewCluster(uint16(len(s.sites)), s.clock)}
	added.ServeLike(s.suite.kinds)
	added.Workloads, added.RunsPods = siteWorkloads{s, added}, s.suite.usesPods()
	added.Changed = func(change model.Change) {
		s.lastEffect = s.now
		s.tellChange(added, change)
		s.checker.changed(added, change)
		if change.After != nil && s.acting != nil && change.After.Key.Kind != "Secret" && len(s.checker.secrets) > 0 {
			s.checker.checkForSecrets(change.After.Key.String(), change.After.Raw())
		}
	}
	s.sites = append(s.sites, added)
	return added
}

func (s *simulation) appended(entry events.Stored) {
	record := entry.Record
	s.lastEffect = s.now
	for _, p := range s.processes {
		p.hearOfRecord(entry)
	}
	if len(s.checker.secrets) > 0 {
		s.checker.checkForSecrets("a history", []byte(compact(record)))
	}
	if entry.History.Rollout {
		s.checkRolloutReplay(entry)
		return
	}
	s.tellRecord(entry.History, record)
	s.checker.appended(entry.History, record)
	s.checkReplay(entry.History, record)
	if err := s.reader.fold(entry.History, record); err != nil {
		s.fail(replay, "a history cannot be read: %v", err)
	}
	s.noticeRecord(entry.History, record)
}

func (s *simulation) observed(published model.Published) {
	s.checker.checkForSecrets("an observation", published.Object)
	for _, p := range s.processes {
		p.hearOf(published.Observation)
	}
}

// fail keeps the first failure, after which nothing more happens.
func (s *simulation) fail(guarantee, format string, args ...any) {
	if s.failure == nil && (s.checked == nil || slices.Contains(s.checked, guarantee)) {
		s.failure = &Failure{Guarantee: guarantee, Message: fmt.Sprintf(format, args...)}
	}
}

// step makes one thing happen, and reports false if nothing can until time passes.
func (s *simulation) step() bool {
	if s.failure != nil {
		return false
	}
	s.steps++
	if s.steps > maxSteps {
		s.fail(workIsBounded, "Reckon never comes to rest")
		return false
	}
	s.now = s.now.Add(tick)
	if !s.checker.healed && s.random.IntN(stallOneIn) == 0 {
		s.now = s.now.Add(stall)
	}
	s.passAlarms()
	s.processes = slices.DeleteFunc(s.processes, func(p *process) bool { return p.dead })
	for _, p := range s.processes {
		if !p.paused {
			p.offerWork()
		}
	}
	for _, site := range s.sites {
		for _, chore := range site.Chores() {
			s.offer(s.pace.chores, chore)
		}
	}
	s.offerUsersWork()
	return s.choose()
}

// spinning is true of the last steps before a hot loop is called one. Their calls are told, since it may write nothing.
func (s *simulation) spinning() bool { return s.steps > maxSteps-40 }

// nextTimer is when something next has a reason to wake, or zero. Routine timers are those that never run out.
func (s *simulation) nextTimer(routine bool) time.Time {
	var next time.Time
	for _, p := range s.processes {
		if !p.dead && !p.paused {
			next = events.Earliest(next, p.nextTimer(routine))
		}
	}
	return next
}

// sleepUntil jumps to the next timer, and reports false if there is none before the limit.
func (s *simulation) sleepUntil(limit time.Time) bool {
	next := s.nextTimer(true)
	if s.failure != nil || next.IsZero() || next.After(limit) {
		return false
	}
	s.now = later(s.now, next)
	return true
}

func (s *simulation) runFor(span time.Duration) {
	end := s.now.Add(span)
	for s.step() || s.sleepUntil(end) {
	}
	s.now = later(s.now, end)
}

// lull is how long nothing must be written for things to count as settled.
const lull = 2500 * time.Millisecond

func (s *simulation) settle() {
	s.lastEffect = s.now
	for s.step() || s.sleepUntil(s.lastEffect.Add(lull)) {
	}
}

// undisturbed reports whether every fault that has struck is over, and made up for.
func (s *simulation) undisturbed() bool { return len(s.alarms) == 0 && s.repairs == 0 }

// rest lets things settle, and then looks at what the instances say of themselves.
func (s *simulation) rest() {
	s.settle()
	if s.undisturbed() {
		s.checker.noteRest()
		s.checkReadyIsTrue()
	}
}

// finish ends every task, so that the scheduler can take another seed.
func (s *simulation) finish() {
	s.stopAll()
	s.bury()
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func compact(value any) string { return string(kube.Encode(value)) }
