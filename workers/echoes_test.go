package workers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func TestOnlyAnEchoWakesNoFurtherLook(t *testing.T) {
	id := events.Instance{Ref: events.Ref{Target: events.Local, Kind: "Widget", Name: "web"}, UID: "uid"}.History()
	watch := events.Watch{Target: events.Local, Role: events.RoleChild, Kind: "ConfigMap"}
	child := events.Ref{Target: events.Local, Kind: watch.Kind, Name: "child"}
	at := func(version uint64) kube.Object {
		object, _ := kube.Parse(fmt.Appendf(nil, `{"metadata": {"name": "child", "uid": "a", "resourceVersion": "%d", "labels": {%q: %q, "of": %q}}}`,
			version, events.LabelInstance, id.Key, id.Incarnation))
		return object
	}
	// The child is at version 1 when the request is sent.
	for steps, wakes := range map[string]bool{
		"response:2 Seen:2":        false,
		"Seen:2 response:2":        false,
		"Left:2 deleted:0":         false,
		"Seen:2":                   true,
		"Seen:2 stranger:2":        true,
		"Seen:2 Seen:3 response:2": true,
		"Seen:2 response:2 Seen:3": true,
		"Seen:2 Left:3 response:2": true,
	} {
		w := New(Config{})
		observe := func(change events.Change, version uint64) {
			w.Observe(events.Observation{Watch: watch, Change: change, Name: child.Name, UID: "a", Epoch: 1, ResourceVersion: version, Instance: id.Key, Object: at(version).Raw})
		}
		w.track(id)
		observe(events.Seen, 1)
		task, _, _ := w.Next()
		w.beginLook(id.Key)
		stranger := w.lookUp(events.RoleChild, child)
		own := stranger
		own.by = id.Incarnation
		for step := range strings.FieldsSeq(steps) {
			what, digit, _ := strings.Cut(step, ":")
			switch version := uint64(digit[0] - '0'); what {
			case "response":
				own.update(at(version))
			case "deleted":
				own.update(kube.Object{})
			case "stranger":
				stranger.update(at(version))
			default:
				observe(events.Change(what), version)
			}
		}
		w.endLook(id.Key)
		w.queue.finish(task, w.queue.nextTimer())
		if _, woken, _ := w.Next(); woken != wakes {
			t.Errorf("%s: another look is %t, want %t", steps, woken, wakes)
		}
	}
}

func TestANewInstanceThatItsPredecessorsLookReadsIsNoEcho(t *testing.T) {
	instance := events.Instance{Ref: events.Ref{Target: events.Local, Kind: "Widget", Name: "web"}, UID: "old"}
	watch := events.Watch{Target: events.Local, Role: events.RoleInstance, Kind: instance.Kind}
	for uid, wakes := range map[string]bool{"old": false, "new": true} {
		w := New(Config{})
		w.track(instance.History()).instance = instance
		w.beginLook(instance.Key())
		object, _ := kube.Parse(fmt.Appendf(nil, `{"metadata": {"name": "web", "uid": %q, "resourceVersion": "2"}}`, uid))
		w.Observe(events.Observation{Watch: watch, Change: events.Seen, Name: instance.Name, UID: uid, Epoch: 1, ResourceVersion: 2, Instance: instance.Key(), Object: object.Raw})
		read := w.lookUp(events.RoleInstance, instance.Ref)
		read.by = instance.Incarnation()
		read.update(object)
		w.endLook(instance.Key())
		if _, woken, _ := w.Next(); woken != wakes {
			t.Errorf("after the %s instance is read, another look is %t", uid, woken)
		}
	}
}
