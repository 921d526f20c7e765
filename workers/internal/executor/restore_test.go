package executor_test

import (
	"testing"

	"github.com/reckon-dev/reckon/events"
)

func TestAnAdoptedObjectWithNoStampIsItsOwnOnlyWhileTheInstanceExists(t *testing.T) {
	b := newBench(t)
	for _, instanceExists := range []bool{true, false} {
		object, ref := b.create(configMap("theirs")), b.applyOf(configMap("theirs")).Object
		command := b.next(events.VerbDelete, ref, object.UID)
		command.Adopted = true
		if !instanceExists {
			b.remove(b.instance.Ref)
		}
		b.want(command, object.Raw, events.Deleted)
		if remains := b.get(ref).Exists(); remains == instanceExists {
			t.Errorf("the instance exists: %t, and the object remains: %t", instanceExists, remains)
		}
	}
}

func TestANamespaceGoesOnlyWithTheDataThatItsDeleteLists(t *testing.T) {
	b := newBench(t)
	name := b.instance.Namespace + "-inner"
	namespace := b.applyOf(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}`)
	namespace.Desired.Owned = false
	made := b.want(namespace, nil, events.Created)
	guarded := b.applyOf(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: ` + name + `}}`)
	guarded.Object.Namespace, guarded.Desired.Owned, guarded.Desired.Confirm = name, false, true
	b.want(guarded, nil, events.Created)

	command := b.next(events.VerbDelete, namespace.Object, made.Result.UID)
	command.Confirmed = true
	b.want(command, nil, events.Failed, events.ReasonRetained)
	command.Contents = []events.Key{guarded.Object.StampKey()}
	b.want(command, nil, events.Deleting)
}
