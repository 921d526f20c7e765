package web

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/engine/rollout"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// haltedRollout is an export in which the first of the lifetimes, a canary, has failed on a new revision.
func haltedRollout(t *testing.T, all []*lifetime) *history.File {
	t.Helper()
	const old, uid = "0123456789abcdef", "the-workflow"
	var file bytes.Buffer
	writer := must(history.NewWriter(&file, history.Header{}, func(string) ([]byte, error) { return nil, events.ErrNotStored }))
	add := func(id events.HistoryID, record events.Record) {
		if err := writer.Add(events.Stored{History: id, Record: record}); err != nil {
			t.Fatal(err)
		}
	}
	var reports []events.InstanceReport
	for i, one := range all {
		for _, record := range one.records {
			add(one.instance.History(), record)
		}
		if !one.state.Ended {
			reports = append(reports, events.InstanceReport{
				ID: events.ShortID(one.instance.UID), Namespace: one.instance.Namespace, Name: one.instance.Name,
				Revision: old, Latest: revision.Hash, State: events.InstanceReady, Labels: map[string]string{"ring": fmt.Sprint(i)},
			})
		}
	}
	reports[1].Pin, reports[1].PinUnknown = markup, true
	failed := reports[0]
	failed.Revision, failed.State, failed.Message = revision.Hash, events.InstanceStalled, "plan upgrade failed"
	policy := workflow.Rollout{Waves: []workflow.Wave{{Selector: "ring=0"}, {Approve: true, Percent: 25}}}
	state := &rollout.State{}
	for i, facts := range []events.List{
		{
			events.WorkflowSeen{Name: "storefront", UID: uid, Revision: revision.Hash, Policy: must(json.Marshal(policy))},
			events.RolloutCheckpointFound{Checkpoint: events.RolloutCheckpoint{Admissions: events.Admissions{Stable: old}}},
		},
		{events.InstancesListed{Revision: revision.Hash}, events.InstancesSeen{Reports: reports}},
		{events.InstancesSeen{Reports: []events.InstanceReport{failed}}},
	} {
		turn := rollout.Begin(state, fmt.Sprint(i), time.Now())
		for _, fact := range facts {
			turn.Learn(fact)
		}
		outcome := must(turn.Decide())
		state = outcome.State
		add(events.RolloutHistory("storefront", uid), *outcome.Record)
	}
	must(writer.Close())
	return must(history.Read("report.jsonl", &file))
}

func TestAnExportsRolloutIsServed(t *testing.T) {
	url := serveFile(t, haltedRollout(t, stories()))
	if code, _, body := ask(t, "GET", url+"api/rollouts/storefront", "reckon.test"); code != 200 || !strings.Contains(body, "Storefront/shop is stalled") {
		t.Errorf("got %d: %s", code, body)
	}
}

func TestAHaltedRolloutIsReachedFromTheListAndLeadsToItsInstance(t *testing.T) {
	file, conn := haltedRollout(t, stories()), bustest.Start(t).Connect()
	streams := must(store.Open(t.Context(), conn, store.Options{}))
	write := func(id events.HistoryID, records []events.Record) {
		head := must(streams.Head(t.Context(), id))
		for _, record := range records {
			head = must(streams.Append(t.Context(), id, head, record))
		}
	}
	for _, h := range file.Histories {
		write(h.ID, h.Records)
	}
	waves := file.Rollouts[0]
	write(waves.ID, waves.Records[:2])
	url, _ := serve(t, Live("test", "", func(ctx context.Context) (inspect.Sources, func(), error) {
		reader, err := store.Open(ctx, conn, store.Options{ReadOnly: true})
		return inspect.Sources{Store: reader}, func() {}, err
	}))
	p := openTab(t, url)
	p.shows(1, ".rollouts li", "Progressing")
	write(waves.ID, waves.Records[2:])
	p.shows(1, ".rollouts li", "Halted")
	p.shows(1, "tbody tr:first-child .revision", revision.Hash[:8])
	p.photograph("list-with-rollout")
	p.enter(".rollouts a", "storefront")

	p.shows(1, "h1", "Workflow/storefront")
	p.shows(1, "#why > div > ul > li", "retail/shop became Stalled on revision "+revision.Hash)
	p.shows(1, "#why code", "reckon retry workflow/storefront --run 1")
	p.shows(1, "#why a", "Storefront/shop is stalled")
	p.shows(1, ".wave", "the rest, once approved, 25% at a time")
	p.shows(1, ".wave:first-child .phase", "Failed")
	p.shows(1, ".wave:last-child .phase", "Waiting")
	p.shows(1, ".wave:last-child .phase li", "<img src=x")
	p.shows(1, ".story li", "wave 1 admits retail/shop")
	p.photograph("rollout")
	p.resize(phone)
	p.until("document.documentElement.scrollWidth <= innerWidth")
	p.photograph("rollout")

	p.enter(".wave:first-child a", "retail/shop")
	p.shows(1, "h1", "Storefront/shop")
	p.enter(".facts a", "storefront")
	p.shows(1, "h1", "Workflow/storefront")
	p.visit("#/workflow/storefrnt")
	p.shows(1, ".warning", "No rollout of such a Workflow")
}
