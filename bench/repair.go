package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/bench/internal/lab"
)

const (
	// Reckon is idle if it uses no more than idleUse in an idleWindow, which leaves room for the probes.
	idleWindow = 500 * time.Millisecond
	idleUse    = 70 * time.Millisecond
	// longestScrapePause is for a Reckon that the probes alone keep from being idle.
	longestScrapePause = 10 * time.Second
	// longestRepair bounds a wait for Reckon to be idle.
	longestRepair = 10 * time.Minute
	// comparisonPatience is how long an idle Reckon is given to make a comparison that is due at once.
	comparisonPatience = time.Minute
)

// mark is a moment from which repairs are counted.
type mark struct {
	reckon *lab.Reckon
	kind   lab.Kind
	at     time.Time
	before lab.Activity
}

// repairs are the resyncs that Reckon has logged since a mark, and the comparisons that it has counted of the two large kinds.
type repairs struct {
	resyncs             []time.Time
	instances, children int
}

func (r repairs) compared() bool { return r.instances > 0 && r.children > 0 }

func (r repairs) whole() bool { return r.compared() && len(r.resyncs) > 0 }

func (r repairs) String() string {
	text := fmt.Sprintf("comparisons meanwhile: %d of the instances, %d of their children", r.instances, r.children)
	if len(r.resyncs) == 0 {
		return text + "; no resync"
	}
	return text + "; resynced at " + clock(r.resyncs...)
}

func (p *population) mark(ctx context.Context, reckon *lab.Reckon) (mark, error) {
	driver, _ := p.commoner()
	before, err := reckon.Activity(ctx)
	return mark{reckon, driver.Kind(), time.Now(), before}, err
}

// await returns once nothing is queued and enough has been repaired. Past the deadline it is enough that Reckon is idle.
// It asks for the metrics only when the processor is quiet or a while has passed, since a scrape goes through every instance.
func (m mark) await(ctx context.Context, enough func(repairs) bool, deadline time.Time) (repairs, error) {
	began := time.Now()
	for scraped, pause := began, time.Duration(0); ; {
		spent, err := lab.Spend([]lab.Meter{m.reckon.Meter}, func() error { return lab.Sleep(ctx, idleWindow) })
		if err != nil {
			return repairs{}, err
		}
		idle, since := spent[0] <= idleUse, time.Since(scraped)
		if since < pause || !idle && since < longestScrapePause {
			continue
		}
		now, err := m.reckon.Activity(ctx)
		if err != nil {
			return repairs{}, err
		}
		done, err := m.repairs(now)
		through := now.Queued == 0 && (enough(done) || idle && time.Now().After(deadline))
		if err != nil || through {
			return done, err
		}
		if time.Since(began) > longestRepair {
			return done, fmt.Errorf("after %s, Reckon is still busy, with %d tasks queued; %s", longestRepair, now.Queued, done)
		}
		scraped, pause = time.Now(), min(pause+idleWindow, longestScrapePause)
	}
}

func awaitIdle(ctx context.Context, reckon *lab.Reckon) error {
	_, err := mark{reckon: reckon}.await(ctx, func(repairs) bool { return false }, time.Now())
	return err
}

func (m mark) repairs(now lab.Activity) (repairs, error) {
	instancesBefore, childrenBefore := m.before.Comparisons(m.kind)
	instances, children := now.Comparisons(m.kind)
	resyncs, err := resyncsSince(m.reckon, m.at)
	return repairs{resyncs, instances - instancesBefore, children - childrenBefore}, err
}

// awaitResyncLogged returns at the deadline if none is.
func (m mark) awaitResyncLogged(ctx context.Context, deadline time.Time) error {
	for time.Now().Before(deadline) {
		resyncs, err := resyncsSince(m.reckon, m.at)
		if err != nil || len(resyncs) > 0 {
			return err
		}
		if err := lab.Sleep(ctx, min(idleWindow, time.Until(deadline))); err != nil {
			return err
		}
	}
	return nil
}

func resyncsSince(reckon *lab.Reckon, since time.Time) ([]time.Time, error) {
	all, err := reckon.Resyncs()
	return slices.DeleteFunc(slices.Clone(all), since.After), err
}

// clock gives times of day, as the progress lines do.
func clock(times ...time.Time) string {
	var texts []string
	for _, at := range times {
		texts = append(texts, at.Format(time.TimeOnly))
	}
	return strings.Join(texts, " and ")
}
