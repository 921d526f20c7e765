package chaos

// The checker uses none of Reckon's code. It reads what the API server logged,
// what the users noted, and the stream's raw messages. A server that is killed
// loses its last audit events, so nothing is concluded from an event's absence.

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

type evidence struct {
	// writes are the successful ones, in the order logged.
	writes   []write
	restores []restore
	// deleted is when the users asked for each instance's deletion.
	deleted map[string]time.Time
	// records are in stream order.
	records []record
	// published is every byte of both streams and of the workers' logs.
	published []byte
}

type restore struct {
	at time.Time
	// survivors are the UIDs of the instances that there were afterwards.
	survivors map[string]bool
}

type write struct {
	at                  time.Time
	byReckon            bool
	verb, resource      string
	name                string
	created             bool
	uid, preconditionID string
	version             int
	// labels are those of the object afterwards. A delete that leaves no object has none.
	labels   map[string]string
	running  bool
	password string
}

func (w write) String() string {
	return fmt.Sprintf("%s of %s %s at %s", w.verb, w.resource, w.name, w.at.Format(time.StampMicro))
}

func (w write) command() int {
	number, _ := strconv.Atoi(w.labels["reckon.dev/command"])
	return number
}

func (w write) incarnation() string { return w.labels["reckon.dev/incarnation"] }

// onChild leaves out writes to instances, and to the ConfigMap by which orphaning shows. They bear no stamp.
func (w write) onChild() bool {
	dependent := w.resource == "configmaps" && strings.HasPrefix(w.name, "reckon-") && strings.HasSuffix(w.name, "-dependent")
	return w.byReckon && w.resource != "shops" && !dependent
}

type record struct {
	subject          string
	Position         int
	Snapshot         json.RawMessage
	Facts, Decisions []event
}

type event struct {
	Type, ID string
	Run      int
}

// readWrite reports false for a line that is cut short, or a request that changed nothing.
func readWrite(line []byte) (write, bool) {
	var logged struct {
		Verb, UserAgent string
		ObjectRef       struct{ Resource, Name string }
		ResponseStatus  struct{ Code int }
		StageTimestamp  time.Time
		RequestObject   json.RawMessage
		ResponseObject  struct {
			Metadata struct {
				UID, ResourceVersion string
				Labels               map[string]string
			}
			Spec struct{ Suspend *bool }
			Data struct{ Password []byte }
		}
	}
	if json.Unmarshal(line, &logged) != nil || logged.ResponseStatus.Code >= 300 {
		return write{}, false
	}
	var options struct{ Preconditions struct{ UID string } }
	_ = json.Unmarshal(logged.RequestObject, &options) // A JSON Patch is a list, and has none.
	object := logged.ResponseObject
	version, _ := strconv.Atoi(object.Metadata.ResourceVersion)
	return write{
		at: logged.StageTimestamp, byReckon: strings.HasPrefix(logged.UserAgent, "reckon/"),
		verb: logged.Verb, resource: logged.ObjectRef.Resource, name: logged.ObjectRef.Name, created: logged.ResponseStatus.Code == 201,
		uid: cmp.Or(object.Metadata.UID, options.Preconditions.UID), preconditionID: options.Preconditions.UID,
		version: version, labels: object.Metadata.Labels,
		running: object.Spec.Suspend != nil && !*object.Spec.Suspend, password: string(object.Data.Password),
	}, true
}

// era counts the restores before a time. Each takes back what was done, so it may be done again.
func (e evidence) era(at time.Time) int {
	era, _ := slices.BinarySearchFunc(e.restores, at, func(r restore, at time.Time) int { return r.at.Compare(at) })
	return era
}

type inEra struct {
	era int
	key string
}

type report func(format string, args ...any)

var guarantees = map[string]func(evidence, report){
	"order":             evidence.checkOrder,
	"jobs run once":     evidence.checkJobs,
	"no wrong deletes":  evidence.checkDeletes,
	"teardown order":    evidence.checkTeardownOrder,
	"recorded first":    evidence.checkRecorded,
	"whole histories":   evidence.checkHistories,
	"one active run":    evidence.checkRuns,
	"secrets stay home": evidence.checkSecrets,
}

func (e evidence) violations(guarantee string) (found []string) {
	guarantees[guarantee](e, func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) })
	return found
}

// checkOrder: no command changes an object after a later one, and no object changes hands.
func (e evidence) checkOrder(fail report) {
	writes := slices.DeleteFunc(slices.Clone(e.writes), func(w write) bool { return !w.onChild() || w.verb == "delete" })
	slices.SortStableFunc(writes, func(a, b write) int { return cmp.Compare(a.version, b.version) })
	last := map[inEra]write{}
	for _, w := range writes {
		object := inEra{e.era(w.at), w.uid}
		switch before, known := last[object]; {
		case w.labels["stranger"] != "":
			fail("%s changed a stranger's object", w)
		case known && before.incarnation() != w.incarnation():
			fail("%s took the object from incarnation %s", w, before.incarnation())
		case known && before.command() > w.command():
			fail("%s is command %d, after command %d", w, w.command(), before.command())
		case known && before.password != w.password:
			fail("%s changed a random value", w)
		}
		last[object] = w
	}
}

// checkJobs: a Job of one name is started once, and so is an incarnation's seed step.
func (e evidence) checkJobs(fail report) {
	started, seen := map[inEra]string{}, map[string]bool{}
	for _, w := range e.writes {
		if !w.byReckon || w.resource != "jobs" || !w.running || w.verb == "delete" || seen[w.uid] {
			continue
		}
		seen[w.uid] = true
		work := inEra{e.era(w.at), w.name}
		if strings.Contains(w.name, "-seed-") {
			work.key = w.incarnation()
		}
		if other, known := started[work]; known {
			fail("%s started what the %s had", w, other)
		}
		started[work] = w.String()
	}
}

// checkDeletes: each names a UID, and what every instance always has goes only with the instance.
func (e evidence) checkDeletes(fail report) {
	labels, firstSeen := map[string]map[string]string{}, map[string]time.Time{}
	for _, w := range e.writes {
		if w.labels != nil {
			labels[w.uid] = w.labels
		}
		if _, seen := firstSeen[w.uid]; !seen {
			firstSeen[w.uid] = w.at
		}
		if !w.byReckon || w.verb != "delete" {
			continue
		}
		owner, era := labels[w.uid]["owner"], e.era(w.at)
		asked, wasAsked := e.deleted[owner]
		lost := era > 0 && firstSeen[owner].Before(e.restores[era-1].at) && !e.restores[era-1].survivors[owner]
		switch {
		case w.preconditionID == "":
			fail("%s has no UID precondition", w)
		case labels[w.uid]["stranger"] != "" || w.resource == "shops":
			fail("%s is of an object that Reckon did not make", w)
		case owner == "" || labels[w.uid]["reckon.dev/resource"] == "extra":
		case !lost && (!wasAsked || w.at.Before(asked)):
			fail("%s: nobody had deleted its instance %s", w, owner)
		}
	}
}

// checkTeardownOrder: c goes before b, and b before a. What was created late is swept in no order.
func (e evidence) checkTeardownOrder(fail report) {
	made, gone := map[inEra]write{}, map[inEra]write{}
	for _, w := range e.writes {
		era := e.era(w.at)
		if asked, wasAsked := e.deleted[w.labels["owner"]]; w.created && wasAsked && w.at.Before(asked) {
			made[inEra{era, w.uid}] = w
		}
		child, known := made[inEra{era, w.uid}]
		if !known || !w.byReckon || w.verb != "delete" {
			continue
		}
		owner, id := child.labels["owner"], child.labels["reckon.dev/resource"]
		gone[inEra{era, owner + id}] = w
		needed, ordered := map[string]string{"c": "b", "b": "a"}[id]
		// A request is logged just after it is answered, so the next may be logged a moment before it.
		if early, was := gone[inEra{era, owner + needed}]; ordered && was && w.at.Sub(early.at) > loggingDelay {
			fail("%s came after the %s", w, early)
		}
	}
}

const loggingDelay = 500 * time.Millisecond

// checkRecorded: every command that had an effect is in a history, so none ran unrecorded and no acknowledged record was lost.
func (e evidence) checkRecorded(fail report) {
	issued := map[string]bool{}
	for _, r := range e.records {
		for _, decision := range r.Decisions {
			issued[decision.ID] = issued[decision.ID] || decision.Type == "CommandIssued"
		}
	}
	for _, w := range e.writes {
		if id := w.labels["reckon.dev/command-id"]; w.onChild() && w.verb != "delete" && !issued[id] {
			fail("%s is command %q, which no history has", w, id)
		}
	}
}

// checkHistories: each has every position once, and an instance's has an end.
func (e evidence) checkHistories(fail report) {
	position, ended := map[string]int{}, map[string]bool{}
	for _, r := range e.records {
		if r.Snapshot == nil && r.Position != position[r.subject]+1 {
			fail("%s has record %d after record %d", r.subject, r.Position, position[r.subject])
		}
		position[r.subject] = r.Position
		for _, event := range slices.Concat(r.Facts, r.Decisions) {
			ended[r.subject] = event.Type == "Ended" || ended[r.subject] && event.Type != "ReturnSeen"
		}
	}
	for _, subject := range slices.Sorted(maps.Keys(position)) {
		if !ended[subject] && !strings.Contains(subject, ".history.rollout.") {
			fail("%s has not ended", subject)
		}
	}
}

// checkRuns: a run starts only when no other is active, and no number is used twice.
func (e evidence) checkRuns(fail report) {
	active, latest := map[string]int{}, map[string]int{}
	for _, r := range e.records {
		for _, event := range slices.Concat(r.Facts, r.Decisions) {
			switch event.Type {
			case "RunStarted":
				if active[r.subject] != 0 || event.Run <= latest[r.subject] {
					fail("%s starts run %d in record %d, with run %d active and %d the latest", r.subject, event.Run, r.Position, active[r.subject], latest[r.subject])
				}
				active[r.subject], latest[r.subject] = event.Run, event.Run
			case "RunResumed":
				active[r.subject] = event.Run
			case "RunSucceeded", "RunFailed", "RunSuperseded", "RunParked":
				if active[r.subject] == event.Run {
					active[r.subject] = 0
				}
			case "ReturnSeen":
				active[r.subject] = 0
			}
		}
	}
}

func (e evidence) checkSecrets(fail report) {
	checked := map[string]bool{"": true}
	for _, w := range e.writes {
		if checked[w.password] {
			continue
		}
		checked[w.password] = true
		for _, form := range []string{w.password, base64.StdEncoding.EncodeToString([]byte(w.password))} {
			if bytes.Contains(e.published, []byte(form)) {
				fail("the value from the %s is in a stream or a log", w)
			}
		}
	}
}
