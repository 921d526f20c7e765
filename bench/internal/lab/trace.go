package lab

import (
	"context"
	"time"
)

// Trace is what a process used over some time.
type Trace struct {
	Began, Ended time.Time
	Processor    time.Duration
	// Resident is at the end, and Highest the most that was seen. Both are in bytes.
	Resident, Highest float64
	Spells            []Spell
}

// Spell is a time in which a process used over a fifth of a core.
type Spell struct {
	Began, Ended time.Time
	Processor    time.Duration
}

const traceStep = 500 * time.Millisecond

// Trace reads the meter again and again while do runs.
func (m Meter) Trace(ctx context.Context, do func(context.Context) error) (Trace, error) {
	last, err := m.Read()
	if err != nil {
		return Trace{}, err
	}
	trace := Trace{Began: time.Now(), Highest: last.Resident}
	trace.Ended = trace.Began
	done := make(chan error, 1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { done <- do(ctx) }()
	for finished := false; !finished; {
		select {
		case err = <-done:
			finished = true
		case <-time.After(traceStep):
		}
		if err != nil {
			return Trace{}, err
		}
		now, err := m.Read()
		if err != nil {
			return Trace{}, err
		}
		trace.add(time.Now(), now.Processor-last.Processor, now.Resident)
		last = now
	}
	return trace, nil
}

func (t *Trace) add(now time.Time, spent time.Duration, resident float64) {
	if spent > traceStep/5 {
		if len(t.Spells) == 0 || t.Ended.Sub(t.Spells[len(t.Spells)-1].Ended) > 2*traceStep {
			t.Spells = append(t.Spells, Spell{Began: t.Ended})
		}
		spell := &t.Spells[len(t.Spells)-1]
		spell.Ended, spell.Processor = now, spell.Processor+spent
	}
	t.Ended, t.Processor = now, t.Processor+spent
	t.Resident, t.Highest = resident, max(t.Highest, resident)
}
