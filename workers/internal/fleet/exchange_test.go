package fleet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/workers/internal/executor"
)

// bench is both ends of a link. The test decides when the agent takes an offer.
type bench struct {
	t          *testing.T
	cluster    *clustertest.Cluster
	namespace  string
	hub, agent *nats.Conn
	offers     *nats.Subscription
	responder  Responder
	remote     Remote
	commands   int64
}

var edge = subjects{target: "edge.1"}

func newBench(t *testing.T) *bench {
	t.Helper()
	t.Parallel()
	bus := bustest.Start(t, func(o *server.Options) { o.MaxPayload, o.JetStream = 4096, false })
	b := &bench{t: t, cluster: clustertest.Shared(t), hub: bus.Connect(), agent: bus.Connect()}
	client, err := kubeclient.New(b.cluster.Config())
	b.must(err)
	b.offers, err = b.agent.SubscribeSync(edge.offer("right"))
	b.must(errors.Join(err, b.agent.Flush()))
	b.namespace, b.responder = b.cluster.Namespace(t), Responder{Cluster: "right", Executor: &executor.Executor{Cluster: client}}
	b.remote = Remote{Target: edge.target, Link: natsLink{conn: b.hub, clusterOf: func(string) string { return "right" }}}
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) takeOffer() error {
	offer, err := b.offers.NextMsg(clustertest.Patience)
	if err != nil {
		return err
	}
	return accept(b.t.Context(), b.agent, edge, string(offer.Data), b.responder)
}

func (b *bench) order(value string) executor.Order {
	b.commands++
	ref := events.Ref{Target: edge.target, Kind: "ConfigMap", Namespace: b.namespace, Name: "settings"}
	return executor.Order{
		Instance: events.Instance{Ref: events.Ref{Target: events.Local, Kind: "App", Name: "web"}, UID: "a", Workflow: "app"},
		Command: events.Command{Number: b.commands, ID: uuid.NewString(), Verb: events.VerbApply, Object: ref, Version: "v1", Desired: &events.Desired{
			Resource: "settings",
			Manifest: fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"value": %q}}`, value),
		}},
	}
}

func (b *bench) execute(order executor.Order, confirm executor.Confirm) executor.Report {
	done := make(chan error)
	go func() { done <- b.takeOffer() }()
	report := b.remote.Execute(b.t.Context(), order, confirm)
	<-done
	return report
}

func (b *bench) wantValue(want string) {
	b.t.Helper()
	got := ""
	if object := b.cluster.Get(b.t, "v1", "ConfigMap", b.namespace, "settings"); object != nil {
		data, _ := object.Object["data"].(map[string]any)
		got, _ = data["value"].(string)
	}
	if got != want {
		b.t.Errorf("the cluster has %.20q, want %.20q", got, want)
	}
}

func answering(pending bool, err error) executor.Confirm {
	return func(context.Context) (bool, error) { return pending, err }
}

func TestObjectsLargerThanAMessageTravelBothWays(t *testing.T) {
	b, large := newBench(t), strings.Repeat("é", 400_000)
	order := b.order(large)
	if report := b.execute(order, answering(true, nil)); report.Result.Outcome != events.Created || !strings.Contains(string(report.Object), large) {
		t.Errorf("the result is %+v with %d bytes of object", report.Result, len(report.Object))
	}
	b.wantValue(large)
}

func TestTheHubIsAskedBetweenAReadAndAWrite(t *testing.T) {
	b := newBench(t)
	b.execute(b.order("first"), answering(true, nil))
	for _, step := range []struct {
		confirm executor.Confirm
		outcome events.Outcome
		value   string
	}{
		{answering(false, nil), events.Stale, "first"},
		{answering(true, errors.New("no leader")), events.Delayed, "first"},
		{answering(true, nil), events.Configured, "second"},
	} {
		if result := b.execute(b.order("second"), step.confirm).Result; result.Outcome != step.outcome {
			t.Errorf("the result is %+v, want %s", result, step.outcome)
		}
		b.wantValue(step.value)
	}
}

func TestAnOfferThatArrivesLateLeadsToNothing(t *testing.T) {
	b := newBench(t)
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if result := b.remote.Execute(brief, b.order("late"), answering(true, nil)).Result; result.Reason != events.ReasonUnreachable || result.InDoubt {
		t.Errorf("the result is %+v, want it unreachable and not in doubt", result)
	}
	if err := b.takeOffer(); !errors.Is(err, errGone) {
		t.Errorf("the agent's side ended with %v, want %v", err, errGone)
	}
	b.wantValue("")
}

func TestARequestThatArrivesLateIsNotCarriedOut(t *testing.T) {
	b := newBench(t)
	hub, err := openChannel(b.hub, edge.toHub("slow"), edge.toAgent("slow"))
	b.must(errors.Join(err, hub.publish(edge.offer("right"), nil, []byte("slow"))))
	done := make(chan error)
	go func() { done <- b.takeOffer() }()
	_, err = hub.receive(t.Context(), false)
	order := b.order("late")
	// Its way to the agent takes longer than the hub was going to wait.
	b.must(errors.Join(err, hub.send(message{Type: typeRequest, Request: &Request{Order: &order}, Within: time.Microsecond})))
	if err := <-done; !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the agent's side ended with %v, want its deadline", err)
	}
	b.wantValue("")
}

func TestAnAgentThatDiesAtWorkLeavesItsCommandInDoubt(t *testing.T) {
	b := newBench(t)
	b.execute(b.order("first"), answering(true, nil))
	result := b.execute(b.order("second"), func(context.Context) (bool, error) {
		b.agent.Close()
		return true, nil
	}).Result
	if result.Outcome != events.Delayed || !result.InDoubt || !strings.Contains(result.Message, errGone.Error()) {
		t.Errorf("the result is %+v, want it in doubt without waiting for the timeout", result)
	}
}

func TestAnAgentRefusesWhatIsMeantForAnotherCluster(t *testing.T) {
	b := newBench(t)
	order := b.order("stray")
	order.Command.Cluster, b.responder.Cluster = "right", "wrong"
	if result := b.execute(order, answering(true, nil)).Result; result.Outcome != events.Delayed || !strings.Contains(result.Message, "in cluster wrong, not right") {
		t.Errorf("the result is %+v, want a refusal", result)
	}
	go b.takeOffer() //nolint:errcheck // The hub's side is what is checked.
	if _, err := b.remote.In("right").Read(t.Context(), order.Command.Object, "v1", ""); err == nil {
		t.Error("a read in the wrong cluster passed for the object's absence")
	}
	b.wantValue("")
}

func TestAMissingKindIsStillOneAtTheHub(t *testing.T) {
	b := newBench(t)
	go b.takeOffer() //nolint:errcheck // The hub's side is what is checked.
	if _, err := b.remote.Namespaced(t.Context(), kube.Kind{Group: "example.com", Version: "v1", Kind: "Absent"}); !errors.Is(err, kube.ErrNoKind) {
		t.Errorf("the error is %v, want %v", err, kube.ErrNoKind)
	}
}
