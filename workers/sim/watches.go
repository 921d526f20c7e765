package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	comparePeriod = 5 * time.Minute
	reopenPause   = 100 * time.Millisecond
)

// watch drives one tracker as the bridge's own loop does.
type watch struct {
	*process
	of      events.Watch
	tracker *bridge.Tracker
	watcher *model.Watcher
	busy    bool
	openAt  time.Time
	// done has the reads of comparisons that the tracker has yet to be given.
	done []*bridge.Read
	// sizes draws those of pages and of batches of events.
	sizes *rand.Rand
}

func (p *process) watchAll(sources []events.Source) {
	config := bridge.Config{
		Cluster: p.cluster(p.site), Log: logPort{p}, Redactor: redactor, Now: p.clock,
		ComparePeriod: comparePeriod, Silence: 2 * comparePeriod,
	}
	for _, source := range sources {
		if slices.ContainsFunc(p.watches, func(w *watch) bool { return w.of == source.Watch }) {
			continue
		}
		sizes := rand.New(rand.NewPCG(p.random.Uint64(), 0))
		config.PageSize = []int{1, 1, 2, 500}[sizes.IntN(4)]
		p.watches = append(p.watches, &watch{process: p, of: source.Watch, tracker: bridge.NewTracker(config, source), openAt: p.now, sizes: sizes})
	}
}

func (w *watch) due() time.Time {
	if w.watcher == nil {
		return w.openAt
	}
	return w.tracker.Due()
}

func (w *watch) offerWork() {
	if w.busy || w.deaf > 0 || w.site.cutOff > 0 {
		return
	}
	if len(w.done) > 0 {
		w.offer(w.pace.watches, func() { w.drive(w.apply) })
	}
	switch {
	case w.watcher != nil && w.watcher.Ready():
		w.offer(w.pace.watches, func() { w.drive(w.handle) })
	case w.now.Before(w.due()):
	case w.watcher == nil:
		w.offer(w.pace.watches, func() { w.drive(w.open) })
	default:
		w.offer(w.pace.watches, func() { w.drive(w.tick) })
	}
}

func (w *watch) drive(job func() error) {
	w.busy = true
	w.spawn(w.process, func() {
		if err := job(); err != nil {
			w.tracker.Interrupt(err)
			w.watcher, w.openAt = nil, w.now.Add(reopenPause)
		}
		w.busy = false
		w.startRead()
	})
}

// startRead has a comparison's next read made by a task of its own, so that changes come between.
func (w *watch) startRead() {
	if w.watcher == nil {
		return
	}
	if read := w.tracker.NextRead(); read != nil {
		w.spawn(w.process, func() {
			read.Do(w.ctx)
			w.done = append(w.done, read)
		})
	}
}

func (w *watch) open() error {
	watcher, err := w.tracker.Open(w.ctx)
	w.watcher, _ = watcher.(*model.Watcher)
	return err
}

func (w *watch) handle() error {
	var changes []kube.Event
	for more := true; more; more = w.watcher.Ready() && w.sizes.IntN(2) == 0 {
		event, err := w.watcher.Next(w.ctx)
		if err != nil {
			return cmp.Or(w.tracker.Handle(w.ctx, changes...), err)
		}
		if w.dropEvents > 0 && event.Type != kube.Bookmark && w.random.IntN(3) == 0 {
			w.dropEvents, w.repairs = w.dropEvents-1, max(w.repairs, 1)
			w.strike(faultDropped, "%s never hears of a change to %s", w.name, event.Object.Name)
		} else {
			changes = append(changes, event)
		}
	}
	return w.tracker.Handle(w.ctx, changes...)
}

func (w *watch) apply() error {
	read := w.done[0]
	w.done = w.done[1:]
	return w.reopenIf(w.tracker.Apply(w.ctx, read))
}

func (w *watch) tick() error { return w.reopenIf(w.tracker.Tick(w.ctx)) }

func (w *watch) reopenIf(reopen bool, err error) error {
	if reopen {
		w.watcher, w.openAt = nil, w.now
	}
	return err
}
