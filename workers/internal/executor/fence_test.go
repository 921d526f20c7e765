package executor_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func TestAChildsLifeCostsOneWriteForEachCommandAndNoRead(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	b.wantRequests("apply")
	ref := create.Object
	stamp, ok := events.ReadStamp(b.get(ref).Labels)
	want := events.Stamp{Instance: b.instance.Key(), Incarnation: b.instance.Incarnation(), Command: create.Number, CommandID: create.ID, Object: ref.Key(), Resource: "child"}
	if !ok || stamp != want {
		t.Errorf("stamp: got %+v, want %+v", stamp, want)
	}
	b.wantField(ref, b.instance.UID, "metadata", "ownerReferences", 0, "uid")
	b.wantField(ref, true, "metadata", "ownerReferences", 0, "controller")
	b.wantField(ref, true, "metadata", "ownerReferences", 0, "blockOwnerDeletion")

	updated := b.want(b.updateOf(created, configMap("2")), created.Object, events.Configured)
	b.wantRequests("apply")
	b.wantField(ref, "2", "data", "value")
	same := b.want(b.updateOf(created, configMap("2")), updated.Object, events.Unchanged)
	b.want(b.next(events.VerbDelete, ref, created.Result.UID), same.Object, events.Deleted)
	b.wantRequests("delete")
	if b.confirmed != 0 || b.get(ref).Exists() {
		t.Errorf("asked the history %d times; the object exists: %v", b.confirmed, b.get(ref).Exists())
	}
}

func TestALateCommandLeavesALaterCommandsWorkAlone(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	update := b.updateOf(created, configMap("2"))
	remove := b.next(events.VerbDelete, create.Object, created.Result.UID)
	last := b.updateOf(created, configMap("3"))
	latest := b.want(last, created.Object, events.Configured)
	before := b.get(create.Object)

	for _, late := range []events.Command{create, update, remove} {
		for _, view := range []json.RawMessage{nil, created.Object, latest.Object} {
			if report := b.want(late, view, events.Stale); report.Result.Fence != last.Number {
				t.Errorf("fence: got %d, want %d", report.Result.Fence, last.Number)
			}
			b.wantUntouched(create.Object, before)
		}
	}
}

func TestALateCommandLeavesALaterIncarnationsChildAlone(t *testing.T) {
	for _, how := range []string{"made again", "adopted"} {
		t.Run(how, func(t *testing.T) {
			old := newBench(t)
			create := old.applyOf(configMap("old"))
			create.Desired.Owned = false
			created := old.want(create, nil, events.Created)

			next := old.successor()
			take := next.applyOf(configMap("new"))
			if how == "adopted" {
				take.Adopt = next.want(take, nil, events.Delayed, events.ReasonOwnedByOther).Result.Occupant
				next.want(take, nil, events.Configured)
			} else {
				old.remove(create.Object)
				next.want(take, nil, events.Created)
			}
			before := old.get(create.Object)

			for _, view := range []json.RawMessage{nil, created.Object, before.Raw} {
				holder := old.want(old.updateOf(created, configMap("late")), view, events.Delayed, events.ReasonOwnedByOther).Result.Occupant
				if holder.Incarnation != next.instance.Incarnation() || holder.ControllerUID != next.instance.UID {
					t.Errorf("holder: %+v", holder)
				}
				old.want(old.next(events.VerbDelete, create.Object, created.Result.UID), view, events.Deleted)
				old.wantUntouched(create.Object, before)
			}
		})
	}
}

func TestAStrangersObjectIsNeverChanged(t *testing.T) {
	b := newBench(t)
	original := b.want(b.applyOf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: original}}`), nil, events.Created)
	labels, _ := json.Marshal(at(tree(t, original.Object), "metadata", "labels"))
	for name, labels := range map[string]string{"plain": "{}", "copied-labels": string(labels)} {
		stranger := b.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `, labels: ` + labels + `}}`)
		for _, view := range []json.RawMessage{nil, stranger.Raw} {
			apply := b.applyOf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `}, data: {a: b}}`)
			holder := b.want(apply, view, events.Delayed, events.ReasonOwnedByOther).Result.Occupant
			if *holder != (events.Occupant{UID: stranger.UID}) {
				t.Errorf("%s: holder %+v", name, holder)
			}
			b.want(b.next(events.VerbDelete, apply.Object, ""), view, events.Deleted)
			b.wantUntouched(apply.Object, stranger)
		}
	}
}

func TestAnObjectThatLostItsStampIsWrittenOnlyOnTheHistorysWord(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	stripped := b.edit(create.Object, `{metadata: {labels: null}}`)
	update := b.updateOf(created, configMap("2"))

	b.pending = false
	b.want(update, stripped.Raw, events.Stale)
	b.want(b.next(events.VerbDelete, create.Object, stripped.UID), stripped.Raw, events.Stale)
	b.wantUntouched(create.Object, stripped)

	b.pending = true
	b.want(update, created.Object, events.Configured)
	b.wantField(create.Object, update.ID, "metadata", "labels", events.LabelCommandID)
}

func TestAnUpdateHeldUpPastTheDeleteBringsNothingBack(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	update := b.updateOf(created, configMap("2"))
	b.remove(create.Object)

	b.pending = false
	for _, view := range []json.RawMessage{nil, created.Object} {
		b.want(update, view, events.Stale)
	}
	if b.get(create.Object).Exists() {
		t.Fatal("the object is back")
	}
	b.pending = true
	if again := b.want(update, created.Object, events.Created); again.Result.UID == created.Result.UID {
		t.Error("the UID is the old one")
	}
}

func TestANameTakenBetweenTheReadAndTheWriteIsSafe(t *testing.T) {
	for _, verb := range []events.Verb{events.VerbApply, events.VerbDelete} {
		b := newBench(t)
		created := b.want(b.applyOf(configMap("1")), nil, events.Created)
		command := b.updateOf(created, configMap("2"))
		command.Verb = verb
		var stranger kube.Object
		b.spy.before = func() {
			b.remove(command.Object)
			stranger = b.create(configMap("stranger"))
		}
		b.want(command, nil, map[events.Verb]events.Outcome{events.VerbApply: events.Delayed, events.VerbDelete: events.Deleted}[verb])
		b.wantUntouched(command.Object, stranger)
	}
}

func TestACommandWhoseAnswerWasLostHasTheEffectOfOne(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	b.spy.loseAnswer = context.DeadlineExceeded
	if !b.want(create, nil, events.Delayed, events.ReasonUnavailable).Result.InDoubt {
		t.Error("not in doubt")
	}
	before := b.get(create.Object)
	settled := b.want(create, nil, events.Created)
	b.wantUntouched(create.Object, before)

	// An edit made while the command was in doubt must not pass for what the command set.
	b.edit(create.Object, `{data: {value: edited}}`)
	if again := b.want(create, nil, events.Created); again.Result.Fingerprint != settled.Result.Fingerprint {
		t.Error("the edit entered the fingerprint")
	}
}

func TestNothingAppliesToATerminatingObject(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	held := b.edit(create.Object, `{metadata: {finalizers: [example.com/keep]}}`)
	late := b.updateOf(created, configMap("2"))
	remove := b.next(events.VerbDelete, create.Object, held.UID)
	b.want(remove, held.Raw, events.Deleting)
	before := b.get(create.Object)

	b.want(remove, nil, events.Deleting)
	for _, view := range []json.RawMessage{nil, held.Raw, before.Raw} {
		b.want(late, view, events.Delayed, events.ReasonTerminating)
	}
	b.wantUntouched(create.Object, before)
}

func TestAdoptionTakesOnlyTheObjectThatItNames(t *testing.T) {
	b := newBench(t)
	other := b.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}`)
	restored := `{apiVersion: v1, kind: ConfigMap, metadata: {name: child, labels: {` + events.LabelRetain + `: "true"},
	  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: other, controller: true, uid: ` + other.UID + `}]}}`
	b.create(strings.ReplaceAll(restored, "\t", ""))
	adopt := b.applyOf(configMap("mine"))
	adopt.Adopt = b.want(adopt, nil, events.Delayed, events.ReasonOwnedByOther).Result.Occupant

	b.remove(adopt.Object)
	second := b.create(strings.ReplaceAll(restored, "\t", ""))
	holder := b.want(adopt, nil, events.Delayed, events.ReasonOwnedByOther).Result.Occupant
	b.wantUntouched(adopt.Object, second)

	// The first try ends between removing the old owner and applying.
	adopt.Adopt = holder
	b.spy.loseAnswer = context.DeadlineExceeded
	b.want(adopt, nil, events.Delayed, events.ReasonUnavailable)
	b.want(adopt, nil, events.Configured)
	after := b.get(adopt.Object)
	if after.UID != second.UID || len(after.OwnerReferences) != 1 || string(after.OwnerReferences[0].UID) != b.instance.UID || after.Labels[events.LabelRetain] != "" {
		t.Errorf("after adoption: %s", after.Raw)
	}
}

func TestAnAdoptedObjectLosesWhatItsTemplateDrops(t *testing.T) {
	b := newBench(t)
	service := func(labels, port string) string {
		return `{apiVersion: v1, kind: Service, metadata: {name: child, labels: {` + labels + `}}, spec: {ports: [{name: web, port: ` + port + `}]}}`
	}
	b.create(service("tier: front, theirs: kept", "80"))
	adopt := b.applyOf(service("tier: front", "80"))
	adopt.Adopt = b.want(adopt, nil, events.Delayed, events.ReasonOwnedByOther).Result.Occupant

	// The first try ends between the apply and the change of managers.
	b.spy.loseAnswer = context.DeadlineExceeded
	b.want(adopt, nil, events.Delayed, events.ReasonUnavailable)
	adopted := b.want(adopt, nil, events.Configured)

	b.want(b.updateOf(adopted, service("", "8080")), adopted.Object, events.Configured)
	b.wantRequests("apply")
	b.wantField(adopt.Object, 8080, "spec", "ports", 0, "port")
	b.wantField(adopt.Object, nil, "spec", "ports", 1)
	b.wantField(adopt.Object, nil, "metadata", "labels", "tier")
	b.wantField(adopt.Object, "kept", "metadata", "labels", "theirs")
}

func TestAnObjectThatBecomesRetainedLosesItsOwnerWhoeverSetIt(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	owners, _ := json.Marshal(b.get(create.Object).OwnerReferences)
	b.edit(create.Object, `{metadata: {ownerReferences: null}}`)
	b.edit(create.Object, `{metadata: {ownerReferences: `+string(owners)+`}}`)

	retain := b.updateOf(created, configMap("1"))
	retain.Desired.Owned, retain.Desired.Retain = false, true
	b.want(retain, nil, events.Configured)
	b.wantField(create.Object, nil, "metadata", "ownerReferences")
}

func TestAnOrphanIsSparedOnlyWhenAsked(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	orphan := b.edit(create.Object, `{metadata: {ownerReferences: null}}`)
	remove := b.next(events.VerbDelete, create.Object, orphan.UID)
	remove.KeepIfOrphaned = true
	b.want(remove, created.Object, events.Orphaned)
	b.wantUntouched(create.Object, orphan)

	remove.KeepIfOrphaned = false
	b.want(remove, created.Object, events.Deleted)
}

func TestAnUpdateDoesNotUndoAnOrphaning(t *testing.T) {
	b := newBench(t)
	create := b.applyOf(configMap("1"))
	created := b.want(create, nil, events.Created)
	b.edit(create.Object, `{metadata: {ownerReferences: null}}`)
	b.want(b.updateOf(created, configMap("2")), created.Object, events.Configured)
	b.wantField(create.Object, b.instance.UID, "metadata", "ownerReferences", 0, "uid")

	b.edit(b.instance.Ref, `{metadata: {finalizers: [example.com/keep]}}`)
	b.remove(b.instance.Ref)
	b.edit(create.Object, `{metadata: {ownerReferences: null}}`)
	b.want(b.updateOf(created, configMap("3")), created.Object, events.Configured)
	b.wantField(create.Object, nil, "metadata", "ownerReferences")
}

func TestAnObjectThatMovedGroupIsKnownByItsOldStamp(t *testing.T) {
	b := newBench(t)
	const event = `metadata: {name: moved}, reason: Test, action: Test, type: Normal, eventTime: "2020-01-01T00:00:00.000000Z", reportingInstance: test`
	involved := `{kind: ConfigMap, name: owner, namespace: ` + b.instance.Namespace + `}`
	old := b.applyOf(`{apiVersion: v1, kind: Event, ` + event + `, reportingComponent: test, involvedObject: ` + involved + `}`)
	created := b.want(old, nil, events.Created)
	moved := b.applyOf(`{apiVersion: events.k8s.io/v1, kind: Event, ` + event + `, reportingController: test, regarding: ` + involved + `}`)
	b.want(moved, nil, events.Delayed, events.ReasonOwnedByOther)
	moved.MovedFrom = &old.Object
	if report := b.want(moved, nil, events.Configured); report.Result.UID != created.Result.UID {
		t.Error("it is another object")
	}
}
