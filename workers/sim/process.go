package sim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/fleet"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// resyncPeriod follows a comparison, so that one of each repairs any loss.
const resyncPeriod = comparePeriod + 10*time.Second

var redactor = kube.Redactor{Key: []byte("simulated")}

// process is a worker, or the bridge of one cluster. A crash loses all that it holds.
type process struct {
	*simulation
	name string
	// ousted means that another is taking its place.
	dead, paused, ousted bool
	born                 int
	// While these are positive it hears nothing, or hears things out of order.
	deaf, shuffled int
	// confused means that it has heard something out of order in the present spell.
	confused bool

	site    *site
	watches []*watch

	worker *workers.Worker
	// execs has the commands that it has started in pods, by id.
	execs map[string]kube.ExecState
	// share is its buckets, or nil for all.
	share []uint8
	// inbox and heads are on their way to the worker. Heard has arrived, and may again.
	inbox, heard []events.Observation
	heads        []events.Stored
	due          []workers.Task
	wake         time.Time
	resyncAt     time.Time
	// settles means that its names are settled between resyncs too.
	settles bool
}

func (s *simulation) newProcess(role string) *process {
	s.started[role]++
	p := &process{simulation: s, born: s.generation, name: fmt.Sprintf("%s %d", role, s.started[role])}
	s.processes = append(s.processes, p)
	return p
}

func (s *simulation) startAll() {
	for _, site := range s.sites {
		s.startBridge(site)
	}
	if s.suite.fleet == nil || s.suite.fleet.workers == 1 {
		s.startWorker()
		return
	}
	for _, share := range s.suite.fleet.shares() {
		s.startWorkerOn(share)
	}
}

func (s *simulation) stopAll() {
	s.generation++
	for _, p := range s.processes {
		p.dead = true
	}
}

func (s *simulation) restart(p *process) {
	switch {
	case p.born != s.generation:
	case p.worker != nil:
		s.tell(faultActor, "%s takes over", s.startWorkerOn(p.share).name)
	default:
		s.startBridge(p.site)
	}
}

func (s *simulation) startBridge(site *site) {
	role := "bridge"
	if site != s.hub {
		role = "agent " + site.name
	}
	p := s.newProcess(role)
	p.site = site
	p.watchAll(s.suite.sources(site.name))
	p.watchAll(s.chartSources(site))
}

// sources lists the watches that the workflows need in a cluster.
func (s *Suite) sources(target string) []events.Source {
	var sources []events.Source
	add := func(role events.Role, kind kube.Kind) {
		watch := events.Watch{Target: target, Role: role, Group: kind.Group, Kind: kind.Kind}
		if !slices.ContainsFunc(sources, func(source events.Source) bool { return source.Watch == watch }) {
			sources = append(sources, events.Source{Watch: watch, Version: kind.Version})
		}
	}
	for _, revision := range slices.Concat(s.revisions, s.applied) {
		if target == events.Local && revision.Needs().Targets() {
			add(events.RoleShared, kubenames.TargetKind)
		}
		for _, kind := range revision.Needs().RemoteChildren {
			if target != events.Local {
				add(events.RoleChild, kind)
			}
		}
		if target != events.Local && revision.Needs().RemoteSecrets {
			add(fleet.SecretSources(target).Role, kube.Kind{Version: "v1", Kind: "Secret"})
		}
		if target == events.Local {
			add(events.RoleShared, kubenames.WorkflowKind)
			for _, source := range controllers.Sources(revision) {
				add(source.Role, kube.Kind{Group: source.Group, Version: source.Version, Kind: source.Kind})
			}
		}
	}
	return sources
}

func (p *process) cluster(site *site) clusterPort {
	return clusterPort{p, site, model.Client{Cluster: site.Cluster, Actor: p.name, Manager: kube.FieldManager}}
}

func (s *simulation) startWorker() *process { return s.startWorkerOn(nil) }

func (s *simulation) startWorkerOn(share []uint8) *process {
	p := s.newProcess("worker")
	p.share, p.resyncAt = share, s.now.Add(resyncPeriod)
	config := workers.Config{
		Log: logPort{p}, Cluster: p.cluster(s.hub), Executor: p.executor, Redactor: redactor, Namespace: defaultNamespace,
		Now: s.clock, NewID: s.newID, Parallel: p.inParallel, Load: s.suite.load, Compile: s.suite.compile, Buckets: share, Helm: p.helm(s.hub),
	}
	if !s.controlled {
		config.Buckets = s.suite.instanceBuckets
	}
	p.chooseHabits(&config)
	p.worker = workers.New(config)
	backlog := p.beginCatchingUp()
	p.spawn(p, func() {
		for _, observation := range backlog {
			p.yield()
			p.worker.ObserveStored(observation)
		}
		if _, err := p.worker.TakeOver(p.ctx); err != nil {
			s.tell(p.name, "starts again: %v", err)
			s.crash(p)
		}
	})
	return p
}

func (p *process) catchUp() {
	p.inbox = nil
	for _, published := range p.log.Latest(nil) {
		p.worker.Observe(published.Observation)
	}
}

func (s *simulation) newID() string {
	s.ids++
	return fmt.Sprintf("00000000-0000-4000-9000-%012x", s.ids)
}

func (p *process) inParallel(count int, do func(index int)) {
	if count == 1 {
		do(0)
		return
	}
	parent := p.current
	parent.children = count
	for index := range count {
		p.spawn(p, func() {
			do(index)
			parent.children--
		})
	}
	p.yield()
}

// executorPort notes which command a task is carrying out.
type executorPort struct {
	*executor.Executor
	process *process
}

func (p *process) executor(target string) workers.Executor {
	if target != events.Local {
		return fleet.Remote{Target: target, Link: agentLink{p}}
	}
	return executorPort{&executor.Executor{
		Cluster: p.cluster(p.hub), Redactor: redactor, Caller: handlerPort{p}, Execs: execPort{p}, Sender: serverPort{p}, Namespace: ownNamespace, Random: p.entropy,
		OwnKind: p.worker.Defines, OwnsData: p.worker.OwnsData, ChildKinds: p.worker.ChildKinds, Helm: p.helm(p.hub),
	}, p}
}

func (e executorPort) Execute(ctx context.Context, order executor.Order, confirm executor.Confirm) executor.Report {
	t := e.process.current
	t.order = &order
	order.InDoubt = order.InDoubt && e.process.sharedExecs == nil
	report := e.Executor.Execute(ctx, e.process.withMadeUpSecrets(order), confirm)
	t.order = nil
	if reason := report.Result.Reason; order.Command.Traits().Applies && (reason == events.ReasonMissingNamespace || reason == events.ReasonMissingSecret) {
		e.process.wanting = append(e.process.wanting, order.Command)
	} else if order.Command.Traits().Renders && reason == events.ReasonMissingSecret {
		e.process.wanting = append(e.process.wanting, asApply(order.Command.Chart.Request))
	}
	return report
}

func newEntropy(seed uint64) *rand.ChaCha8 {
	var key [32]byte
	copy(key[:], fmt.Sprint(seed))
	return rand.NewChaCha8(key)
}

func (p *process) hearOf(observation events.Observation) {
	if p.worker != nil {
		p.inbox = append(p.inbox, observation)
	}
}

func (p *process) hearOfRecord(entry events.Stored) {
	if p.worker != nil {
		p.heads = append(p.heads, entry)
	}
}

func (p *process) offerWork() {
	for _, w := range p.watches {
		w.offerWork()
	}
	if p.worker == nil {
		return
	}
	if p.deaf == 0 && len(p.inbox)+len(p.heads) > 0 {
		p.offer(p.pace.deliveries, p.deliver)
	}
	if !p.now.Before(p.resyncAt) {
		p.resyncAt = p.now.Add(resyncPeriod)
		p.catchUp()
		p.worker.Resync()
	}
	if p.settles {
		p.worker.Settle()
	}
	for {
		task, ok, wake := p.worker.Next()
		p.wake = wake
		if !ok {
			break
		}
		// With no worker to look after the Workflows, no rollout history is ever opened.
		if p.controlled || !task.IsRollout() {
			p.due = append(p.due, task)
		}
	}
	if len(p.due) > 0 {
		p.offer(p.pace.work*len(p.due), p.work)
	}
}

func (p *process) work() {
	i := p.random.IntN(len(p.due))
	task := p.due[i]
	p.due = slices.Delete(p.due, i, i+1)
	p.spawn(p, func() {
		if err := p.worker.Do(p.ctx, task); err != nil {
			p.checker.checkForSecrets("an error", []byte(err.Error()))
			p.tell(p.name, "will try again: %v", err)
		}
	})
}

func (p *process) deliver() {
	if len(p.inbox) == 0 || p.random.IntN(2) == 0 {
		for _, entry := range p.heads {
			p.worker.NoteHead(entry.History, entry.Sequence)
		}
		p.heads = p.heads[:0]
	}
	if len(p.inbox) == 0 {
		return
	}
	i := 0
	if p.shuffled > 0 {
		i = p.random.IntN(len(p.inbox))
	}
	observation := p.inbox[i]
	if i > 0 && !p.confused {
		p.confused = true
		p.strike(faultReordered, "%s hears of %s out of order", p.name, observation.Ref())
	}
	p.inbox = slices.Delete(p.inbox, i, i+1)
	if p.dropEvents > 0 && p.random.IntN(3) == 0 {
		p.dropEvents, p.repairs = p.dropEvents-1, max(p.repairs, 1)
		p.strike(faultDropped, "%s never gets an observation of %s", p.name, observation.Ref())
		return
	}
	p.heard = append(p.heard, observation)
	p.worker.Observe(observation)
}

// nextTimer leaves out, unless routine is set, the timers of the periodic repairs.
func (p *process) nextTimer(routine bool) time.Time {
	next := p.wake
	if !routine {
		return next
	}
	next = events.Earliest(next, p.resyncAt)
	for _, w := range p.watches {
		if p.deaf == 0 && p.site.cutOff == 0 {
			next = events.Earliest(next, w.due())
		}
	}
	return next
}

// install has the real controller make the Workflows ready, once for all seeds.
func (s *Suite) install(r *runner) error {
	s.start = s.kinds.Snapshot()
	first := r.newSimulation(0, false)
	defer first.finish()
	first.stopFaults()
	for _, document := range s.documents {
		if _, err := first.user(first.hub).Insert(workflowKey(document.Name), model.Clone(document.Object)); err != nil {
			return err
		}
	}
	problem := first.until(func() string {
		for _, object := range first.hub.Objects() {
			if object.Key.Group == reckonGroup && object.Key.Kind == kubenames.WorkflowKind.Kind && !kube.Holds(object.Tree, "Ready") {
				return fmt.Sprintf("%s is not ready: %s", object.Key, kube.TextAt(kube.Condition(object.Tree, "Ready"), "message"))
			}
		}
		return ""
	}, func() bool { return false })
	if first.failure != nil {
		problem = first.failure.Message
	}
	if problem != "" {
		return errors.New(problem)
	}
	s.start = first.hub.Snapshot()
	return nil
}
