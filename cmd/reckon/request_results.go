package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
)

// A resultKind is what became of the request to one of many, in a word.
type resultKind string

const (
	resultAccepted  resultKind = "accepted"
	resultSucceeded resultKind = "succeeded"
	resultDryRun    resultKind = "dry-run"
	resultRepeated  resultKind = "repeated"
	resultRefused   resultKind = "refused"
	resultFailed    resultKind = "failed"
	resultChanged   resultKind = "changed"
	resultNotAsked  resultKind = "not-asked"
	resultTimedOut  resultKind = "timed-out"
)

// result is also what -o writes.
type result struct {
	// Instance is zero if a name was not found.
	Instance events.Instance `json:"instance,omitzero"`
	Result   resultKind      `json:"result"`
	Message  string          `json:"message"`
	Answer   *engine.Answer  `json:"answer,omitempty"`

	name string
	code int
}

// withheld is the error of a request that was not made, on purpose.
type withheld struct {
	error
	kind resultKind
}

func notAsked(kind resultKind, format string, args ...any) error {
	return failed(withheld{fmt.Errorf("not asked: "+format, args...), kind})
}

// after gives the result as an error leaves it. That may be nil.
func (r result) after(err error) result {
	if err == nil {
		return r
	}
	r.Result, r.Message, r.code = resultFailed, err.Error(), exitCode(err)
	if r.code == exitExpired {
		r.Result = resultTimedOut
	}
	if reason, ok := errors.AsType[withheld](err); ok {
		r.Result = reason.kind
	}
	if r.Result == resultRepeated {
		r.code = exitDone
	}
	return r
}

// firstTime keeps an instance that is named twice, perhaps in two ways, from being asked twice.
type firstTime struct{ seen sync.Map }

func (f *firstTime) note(instance events.Instance) error {
	_, repeated := f.seen.LoadOrStore(instance.Incarnation(), true)
	if repeated {
		return notAsked(resultRepeated, "it is named twice")
	}
	return nil
}

// results prints each as it comes, and sums them up. It is safe for concurrent use.
type results struct {
	*requester
	quiet *silence

	mu       sync.Mutex
	all      []result
	final    []bool
	answered int
	done     int
	// failure is the first in writing them.
	failure error
}

func newResults(r *requester, count int, quiet *silence) *results {
	quiet.note("no request has been answered", true)
	return &results{requester: r, quiet: quiet, all: make([]result, count), final: make([]bool, count)}
}

// add takes the result for one errand. One that is not final is only progress.
func (r *results) add(index int, outcome result, final bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.all[index].Result == "" {
		r.answered++
	}
	r.all[index], r.final[index] = outcome, final
	switch {
	case r.dryRun: // finish prints them in order
	case !final:
		fmt.Fprintf(r.cmd.ErrOrStderr(), "[%d/%d] %s: %s\n", r.answered, len(r.all), output.Line(r.nameOf(outcome)), output.Line(outcome.Message))
	default:
		r.print(outcome)
	}
	if i := slices.Index(r.final, false); i >= 0 {
		r.quiet.note(fmt.Sprintf("%d of %d are not done, such as %s", len(r.all)-r.done, len(r.all), cmp.Or(r.nameOf(r.all[i]), "one that has yet to answer")), true)
	}
}

func (r *results) nameOf(outcome result) string {
	switch {
	case outcome.Instance.Name == "":
		return outcome.name
	case r.kube.allNamespaces:
		return placed(outcome.Instance.Ref)
	}
	return outcome.Instance.String()
}

func (r *results) print(outcome result) {
	r.done++
	out, style := r.cmd.OutOrStdout(), output.Plain
	if outcome.code != exitDone {
		style = output.Bad
	}
	var err error
	if *r.format == output.Human {
		message := strings.ReplaceAll(output.Text(outcome.Message), "\n", "\n    ")
		_, err = fmt.Fprintf(out, "[%d/%d] %s: %s\n", r.done, len(r.all), output.PaletteFor(out).Paint(style, r.nameOf(outcome)), message)
	} else {
		fmt.Fprintf(r.cmd.ErrOrStderr(), "[%d/%d] %s: %s\n", r.done, len(r.all), output.Line(r.nameOf(outcome)), outcome.Result)
	}
	r.failure = cmp.Or(r.failure, err)
}

// finish returns the lowest exit code of the results that have one, so that a failure is not hidden by a wait that ran out.
func (r *results) finish() error {
	var kinds []resultKind
	counts, code := map[resultKind]int{}, exitDone
	for _, outcome := range r.all {
		if r.dryRun {
			r.print(outcome)
		}
		if counts[outcome.Result] == 0 {
			kinds = append(kinds, outcome.Result)
		}
		counts[outcome.Result]++
		if outcome.code != exitDone {
			code = min(cmp.Or(code, outcome.code), outcome.code)
		}
	}
	if *r.format != output.Human {
		r.failure = output.EncodeList(r.cmd.OutOrStdout(), *r.format, r.all)
	}
	slices.Sort(kinds)
	var tally []string
	for _, kind := range kinds {
		tally = append(tally, fmt.Sprint(counts[kind], " ", strings.Replace(strings.ReplaceAll(string(kind), "-", " "), "dry run", "would be asked", 1)))
	}
	if len(tally) > 0 {
		fmt.Fprintln(r.cmd.ErrOrStderr(), strings.Join(tally, ", ")+".")
	}
	if code == exitDone {
		return r.failure
	}
	return verdict{cmp.Or(r.failure, errors.New("")), code}
}
