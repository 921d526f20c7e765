package inspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/output"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/story"
)

// mostBranches is how many objects or targets are listed before those that are well are only counted.
const mostBranches = 20

// A mark shows at a glance how something stands.
type mark struct {
	sign  string
	style output.Style
}

var (
	markDone    = mark{"✓", output.Good}
	markBusy    = mark{"●", output.Pending}
	markFailed  = mark{"✗", output.Bad}
	markWaiting = mark{"○", output.Faint}
	markPassed  = mark{"-", output.Faint}
	markWarning = mark{"!", output.Pending}
)

// A branch is one line of a tree. Its columns line up with those of its siblings.
type branch struct {
	mark     mark
	columns  []string
	note     string
	branches []branch
}

// StyleOf is how a standing's state is shown.
func StyleOf(standing projections.Standing) output.Style {
	switch standing.State {
	case projections.Ready:
		if len(standing.Attention) > 0 {
			return output.Pending
		}
		return output.Good
	case projections.Stalled, projections.Degraded:
		return output.Bad
	case projections.Reconciling, projections.Deleting, projections.Suspended:
		return output.Pending
	default:
		return output.Faint
	}
}

// Age is the time since creation, as kubectl writes it.
func (r Report) Age(now time.Time) string {
	return duration.HumanDuration(max(0, now.Sub(r.Created)))
}

type page struct {
	strings.Builder
	palette output.Palette
	now     time.Time
	// leaving means that a teardown has begun, so what matters of an object is no longer whether it is ready.
	leaving bool
}

// Tree lays a report out for a terminal. With the zero time it leaves out whatever grows as time passes.
func (r Report) Tree(palette output.Palette, now time.Time) string {
	p := &page{palette: palette, now: now, leaving: r.Summary.Plan == "delete"}
	p.heading(r)
	local := slices.DeleteFunc(slices.Clone(r.Resources), func(result projections.Result) bool { return result.Object.Target != events.Local })
	trees := make([][]branch, len(r.Runs))
	for i, run := range slices.Backward(r.Runs) {
		trees[i], local = p.steps(run, local, r.Resources)
	}
	for i, run := range r.Runs {
		p.section(p.runTitle(run), trees[i])
	}
	if r.Source == FromStatus {
		p.summary(r)
	}
	p.listing("Resources", p.resourceBranches(local))
	if count := r.Summary.Targets; count != nil {
		p.listing("Targets, "+p.tally(*count, "deployed"), p.targetBranches(r.Targets))
	}
	if r.ActivePlan != nil && len(r.ActivePlan.Queued) > 0 {
		p.section(p.palette.Paint(output.Strong, "Queued")+"  "+output.Line(strings.Join(r.ActivePlan.Queued, ", ")), nil)
	}
	failures := slices.DeleteFunc(slices.Clone(r.Summary.Failures), func(f projections.Failure) bool {
		return r.Source == FromHistory && (f.Step != "" || f.Target != "") // the trees show those
	})
	p.listing("Failures", failureBranches(markFailed, failures))
	p.listing("Warnings", failureBranches(markWarning, r.Summary.Warnings))
	if next := r.next(); next != "" {
		fmt.Fprintf(p, "\nNext: %s\n", output.Line(next))
	}
	return p.String()
}

func (p *page) heading(r Report) {
	state := p.palette.Paint(StyleOf(r.Standing), string(r.State))
	if r.Suspended && r.State != projections.Suspended {
		state += ", " + p.palette.Paint(output.Pending, "suspended")
	}
	var facts []string
	for _, fact := range [][2]string{{"namespace", r.Instance.Namespace}, {"workflow", r.Instance.Workflow}, {"revision", r.Revision}, {"uid", r.Instance.UID}} {
		if fact[1] != "" {
			facts = append(facts, fact[0]+" "+fact[1])
		}
	}
	if !p.now.IsZero() && !r.Created.IsZero() {
		facts = append(facts, "age "+r.Age(p.now))
	}
	fmt.Fprintf(p, "%s is %s: %s\n%s\n", p.palette.Paint(output.Strong, r.Instance.String()), state,
		output.Line(r.Message), p.palette.Paint(output.Faint, strings.Join(facts, ", ")))
	if r.Rollout != nil {
		fmt.Fprintf(p, "\n%s  %s\n", p.palette.Paint(output.Strong, "Rollout"), output.Line(r.Rollout.Message))
	}
}

// next is a command that moves the instance on, if it needs one.
func (r Report) next() string {
	command := func(action string, arguments ...string) string {
		return projections.WhyOptions{}.Command("reckon "+action, r.Instance.Ref, arguments...)
	}
	switch waiting := approvals(r); {
	case len(waiting) > 0:
		arguments := []string{"--run", strconv.Itoa(waiting[0].run)}
		if len(waiting) > 1 || strings.Contains(waiting[0].step, "/") {
			arguments = slices.Insert(arguments, 0, waiting[0].step)
		}
		return command("approve", arguments...) + ", or " + command("reject", arguments...)
	case r.State == projections.Stalled || r.Degraded:
		return command("why")
	case r.Suspended:
		return command("resume")
	}
	for _, run := range r.Runs {
		if slices.ContainsFunc(run.Steps, func(step Step) bool { return step.Reason == events.ReasonWindow }) {
			return command("skip", engine.StepName(engine.StepWindow), "--run", strconv.Itoa(run.Number)) + ", to go on before the window"
		}
	}
	return ""
}

func (p *page) took(started, ended time.Time) string {
	if ended.IsZero() {
		ended = p.now
	}
	if started.IsZero() || ended.IsZero() {
		return ""
	}
	return story.Duration(max(0, ended.Sub(started)))
}

func markOf(phase engine.Phase) mark {
	switch phase {
	case engine.Succeeded:
		return markDone
	case engine.Running, engine.Parked:
		return markBusy
	case engine.Failed:
		return markFailed
	case engine.Waiting:
		return markWaiting
	default:
		return markPassed
	}
}

func (p *page) runTitle(run Run) string {
	details := p.took(run.Started, run.Ended)
	if run.Cause != "" {
		details = strings.TrimSpace(details + "  (cause: " + run.Cause + ")")
	}
	return strings.TrimSpace(fmt.Sprintf("%s  %s  %s", p.palette.Paint(output.Strong, fmt.Sprintf("Run %d: %s", run.Number, run.Plan)),
		p.palette.Paint(markOf(run.Phase).style, string(run.Phase)), p.palette.Paint(output.Faint, details)))
}

// steps hangs each object on the step that has it in hand, and returns those that none has.
func (p *page) steps(run Run, objects, all []projections.Result) (steps []branch, rest []projections.Result) {
	held := make([][]projections.Result, len(run.Steps))
	for _, object := range objects {
		if i := run.stepOf(object); i >= 0 {
			held[i] = append(held[i], object)
		} else {
			rest = append(rest, object)
		}
	}
	for i, step := range run.Steps {
		if step.Verb == "" && len(held[i]) == 0 && step.Message == "" {
			continue
		}
		b := branch{mark: markOf(step.Phase), note: step.Message, branches: p.resourceBranches(held[i])}
		ended := step.Ended
		if step.Phase == engine.Running && !run.Ended.IsZero() {
			b.mark, ended = markPassed, run.Ended
		}
		if slices.ContainsFunc(run.Steps, func(inner Step) bool {
			return inner.Phase == engine.Failed && strings.HasPrefix(inner.Name, step.Name+"/")
		}) {
			b.mark = markFailed
		}
		if step.Attempt > 1 && !workflow.Verb(step.Verb).Traits().IsGroup {
			b.note = strings.TrimSuffix(fmt.Sprintf("attempt %d: %s", step.Attempt, b.note), ": ")
		}
		if slices.ContainsFunc(held[i], func(object projections.Result) bool {
			return object.Message != "" && step.Message == object.Object.String()+": "+object.Message
		}) {
			b.note = ""
		}
		b.columns = []string{step.Name, step.Verb, p.took(step.Started, ended)}
		if workflow.Verb(step.Verb).Traits().Applies && step.Phase == engine.Succeeded && run.Purpose != events.Teardown && len(step.Resources) > 0 &&
			!slices.ContainsFunc(all, func(object projections.Result) bool { return slices.Contains(step.Resources, object.Resource) }) {
			b.mark, b.note = markPassed, "nothing to apply"
		}
		if group, _, _ := workflow.SplitStepName(step.Name); group != "" && len(steps) > 0 {
			steps[len(steps)-1].branches = append(steps[len(steps)-1].branches, b)
		} else {
			steps = append(steps, b)
		}
	}
	return steps, rest
}

// stepOf is the last step to have started that names an object, else the first that names it, else the engine's own; or -1.
func (r Run) stepOf(object projections.Result) int {
	going := slices.Contains([]events.Outcome{events.Deleting, events.Deleted, projections.OutcomeKept}, object.Outcome)
	builtIn := "converge"
	switch {
	case r.Purpose == events.Teardown:
		builtIn = "teardown"
	case going:
		builtIn = "prune"
	}
	chosen := -1
	for i, step := range r.Steps {
		names := slices.Contains(step.Resources, object.Resource) && workflow.Verb(step.Verb).Traits().Deletes == going
		if names && (chosen < 0 || !step.Started.IsZero()) || chosen < 0 && step.Verb == "" && step.Name == builtIn {
			chosen = i
		}
	}
	return chosen
}

func (p *page) resourceBranches(results []projections.Result) []branch {
	var branches []branch
	for _, result := range results {
		b := branch{mark: markBusy, columns: []string{result.Object.String(), string(result.Outcome)}, note: result.Message}
		switch {
		case result.Outcome == events.Failed:
			b.mark = markFailed
		case result.Outcome == projections.OutcomeKept:
			b.mark, b.note = markPassed, strings.ToLower(string(result.Reason))
		case result.Outcome == projections.OutcomePending && result.Ready && !p.leaving:
			b.mark, b.columns[1], b.note = markWaiting, "ready", "not yet changed"
		case result.Outcome == projections.OutcomePending && result.Message == "":
			b.mark = markWaiting
		case p.leaving && result.Ready:
			b.mark, b.columns[1] = markWaiting, "remains"
		case result.Ready || result.Outcome == events.Deleted:
			b.mark = markDone
		}
		branches = append(branches, b)
	}
	return shorten(branches)
}

func (p *page) targetBranches(targets []projections.Target) []branch {
	marks := map[projections.TargetPhase]mark{
		projections.TargetDeployed: markDone, projections.TargetPending: markBusy, projections.TargetDeleting: markBusy,
		projections.TargetFailed: markFailed, projections.TargetUnreachable: markWaiting,
	}
	var branches []branch
	for _, target := range targets {
		count := fmt.Sprintf("%d/%d up to date", target.Resources.Done, target.Resources.Total)
		if p.leaving {
			count = p.tally(target.Resources, "up to date")
		}
		branches = append(branches, branch{mark: marks[target.Phase], columns: []string{target.Name, string(target.Phase), count}, note: target.Message})
	}
	return shorten(branches)
}

// shorten keeps a long list to a screen: failures come first, and what is well is counted.
func shorten(branches []branch) []branch {
	if len(branches) <= mostBranches {
		return branches
	}
	var failed, others []branch
	for _, b := range branches {
		if b.mark == markFailed {
			failed = append(failed, b)
		} else if b.mark != markDone {
			others = append(others, b)
		}
	}
	unwell := slices.Concat(failed, others)
	kept := unwell[:min(len(unwell), mostBranches)]
	if more := len(unwell) - len(kept); more > 0 {
		kept = append(kept, branch{mark: markBusy, note: fmt.Sprintf("%d more are not done; -o yaml lists all", more)})
	}
	if well := len(branches) - len(unwell); well > 0 {
		kept = append(kept, branch{mark: markDone, note: fmt.Sprintf("%d are done; -o yaml lists all", well)})
	}
	return kept
}

func failureBranches(m mark, failures []projections.Failure) []branch {
	var branches []branch
	for _, failure := range failures {
		var where []string
		if failure.Run != 0 {
			where = append(where, fmt.Sprintf("run %d", failure.Run))
		}
		for _, part := range [][2]string{{"plan", failure.Plan}, {"step", failure.Step}, {"target", failure.Target}} {
			if part[1] != "" {
				where = append(where, part[0]+" "+part[1])
			}
		}
		branches = append(branches, branch{mark: m, note: strings.TrimPrefix(strings.Join(where, ", ")+": "+failure.Message, ": ")})
	}
	return branches
}

// summary stands in for the steps, which a status does not list.
func (p *page) summary(r Report) {
	s := r.Summary
	if s.Run == 0 {
		return
	}
	var branches []branch
	count := func(what string, count projections.Count, text string, settled bool) {
		b := branch{mark: markBusy, columns: []string{what, text}}
		if settled && count.Done == count.Total {
			b.mark = markDone
		} else if s.Phase == engine.Failed {
			b.mark = markFailed
		}
		if count.Total > 0 {
			branches = append(branches, b)
		}
	}
	count("steps", s.Steps, fmt.Sprintf("%d of %d done", s.Steps.Done, s.Steps.Total), true)
	// An object counts only once the change has reached it, however well it is.
	count("resources", s.Resources, p.tally(s.Resources, "up to date"), !p.leaving)
	if s.Targets != nil {
		count("targets", *s.Targets, p.tally(*s.Targets, "deployed"), !p.leaving)
	}
	if active := r.ActivePlan; active != nil && active.Step != "" {
		branches = append(branches, branch{mark: markBusy, columns: []string{"at step", active.Step}, note: active.Message})
	}
	p.section(p.runTitle(Run{Number: s.Run, Plan: s.Plan, Phase: s.Phase}), branches)
}

// tally counts resources or targets. In a teardown their total is what has yet to go.
func (p *page) tally(count projections.Count, done string) string {
	if p.leaving {
		return fmt.Sprintf("%d left", count.Total)
	}
	return fmt.Sprintf("%d of %d %s", count.Done, count.Total, done)
}

func (p *page) listing(title string, branches []branch) {
	if len(branches) > 0 {
		p.section(p.palette.Paint(output.Strong, title), branches)
	}
}

func (p *page) section(title string, branches []branch) {
	fmt.Fprintf(p, "\n%s\n", title)
	p.draw("", branches)
}

func (p *page) draw(indent string, branches []branch) {
	widths := map[int]int{}
	for _, b := range branches {
		for i, column := range b.columns {
			widths[i] = max(widths[i], len([]rune(output.Line(column))))
		}
	}
	for n, b := range branches {
		fork, stem := "├─ ", "│  "
		if n == len(branches)-1 {
			fork, stem = "└─ ", "   "
		}
		line := p.palette.Paint(output.Faint, indent+fork) + p.palette.Paint(b.mark.style, b.mark.sign) + " "
		for i, column := range b.columns {
			style := output.Faint
			if i == 0 {
				style = output.Plain
			}
			if widths[i] > 0 {
				line += p.palette.Paint(style, column) + strings.Repeat(" ", 2+widths[i]-len([]rune(output.Line(column))))
			}
		}
		fmt.Fprintln(p, strings.TrimRight(line+output.Line(b.note), " "))
		p.draw(indent+stem, b.branches)
	}
}
