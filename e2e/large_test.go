package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

func TestAnEditOfALargeSpecStoresLittle(t *testing.T) {
	t.Parallel()
	rig := servertest.Shared(t)
	rig.Apply(`
apiVersion: reckon.dev/v1alpha1
kind: Workflow
metadata: {name: large-$NS}
spec:
  defines: {group: $GROUP, version: v1, kind: Large, spec: {note: string, value: string}}
  resources:
    - id: data
      template: {apiVersion: v1, kind: ConfigMap, metadata: {name: large}, data: {note: "${self.spec.note}", value: "${self.spec.value}"}}
`)
	random := make([]byte, 675_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	value := base64.StdEncoding.EncodeToString(random)
	large := rig.Apply(fmt.Sprintf(`{"apiVersion": "$GROUP/v1", "kind": "Large", "metadata": {"name": "large"}, "spec": {"note": "a", "value": %q}}`, value))
	large.AwaitReady()

	instance := events.Ref{Group: rig.Group, Kind: "Large", Namespace: rig.NS, Name: "large"}.Key()
	child := events.Ref{Kind: "ConfigMap", Namespace: rig.NS, Name: "large"}.Key()
	published, prefix := make(chan *nats.Msg, 1024), rig.Store().Prefix()
	for _, subject := range []string{"history.*.*." + string(instance) + ".*", "observed.*.*.*.*." + string(instance), "observed.*.*.*.*." + string(child)} {
		own, ownErr := rig.Conn.ChanSubscribe(prefix+"."+subject, published)
		blobs, blobsErr := rig.Conn.ChanSubscribe(prefix+".blob."+subject+".>", published)
		if err := errors.Join(ownErr, blobsErr, rig.Conn.Flush()); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = own.Unsubscribe(), blobs.Unsubscribe() })
	}

	for _, edit := range []struct{ field, text string }{{"note", "b"}, {"value", value[:450_000] + "!" + value[450_001:]}} {
		large.Patch(fmt.Sprintf(`{"spec": {%q: %q}}`, edit.field, edit.text))
		large.AwaitReady()
		rig.ConfigMap("large").AwaitField("data."+edit.field, edit.text)
		size := 0
		for len(published) > 0 {
			size += (<-published).Size()
		}
		t.Logf("an edit of the %s stored %d bytes", edit.field, size)
		if size == 0 || size > len(value)/4 {
			t.Errorf("want some, and under a quarter of the value's %d", len(value))
		}
	}
	if !strings.Contains(rig.EveryMessage(), value) {
		t.Error("the tests that look for secrets on the bus would miss one in a large record")
	}
}
