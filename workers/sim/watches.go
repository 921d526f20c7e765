package sim

import (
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
		p.watches = append(p.watches, &watch{process: p, of: source.Watch, tracker: bridge.NewTracker(config, source), openAt: p.now})
	}
}

func (w *watch) due() time.Time {
	if w.watcher == nil {
		return w.openAt
	}
	return w.tracker.Due()
}

func (w *watch) offerWork() {
	switch {
	case w.busy || w.deaf > 0 || w.site.cutOff > 0:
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
	})
}

func (w *watch) open() error {
	watcher, err := w.tracker.Open(w.ctx)
	w.watcher, _ = watcher.(*model.Watcher)
	return err
}

func (w *watch) handle() error {
	event, err := w.watcher.Next(w.ctx)
	if err != nil {
		return err
	}
	if w.dropEvents > 0 && event.Type != kube.Bookmark && w.random.IntN(3) == 0 {
		w.dropEvents, w.repairs = w.dropEvents-1, max(w.repairs, 1)
		w.strike(faultDropped, "%s never hears of a change to %s", w.name, event.Object.Name)
		return nil
	}
	return w.tracker.Handle(w.ctx, event)
}

func (w *watch) tick() error {
	reopen, err := w.tracker.Tick(w.ctx)
	if reopen {
		w.watcher, w.openAt = nil, w.now
	}
	return err
}
