package web

import (
	"context"
	"errors"
	"net"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// liveSite follows a NATS server of its own. Write stores the records of a lifetime that it has not yet stored.
func liveSite(t *testing.T, namespace string) (site *Site, streams *store.Store, write func(*lifetime)) {
	t.Helper()
	conn := bustest.Start(t).Connect()
	streams = must(store.Open(t.Context(), conn, store.Options{}))
	written := map[*lifetime]int{}
	write = func(s *lifetime) {
		id := s.instance.History()
		head := must(streams.Head(t.Context(), id))
		for _, record := range s.records[written[s]:] {
			head = must(streams.Append(t.Context(), id, head, record))
		}
		written[s] = len(s.records)
	}
	return Live("test", namespace, func(ctx context.Context) (inspect.Sources, func(), error) {
		reader, err := store.Open(ctx, conn, store.Options{ReadOnly: true})
		return inspect.Sources{Store: reader}, func() {}, err
	}), streams, write
}

func TestNoWorkerStaysInSightAndIsNotLive(t *testing.T) {
	site, _, write := liveSite(t, "")
	shop := stories()[0]
	write(shop)
	address, _ := serve(t, site)
	p := openTab(t, address+"#/"+shop.path())
	p.shows(1, ".title", "Stalled")
	for _, width := range []int64{phone, laptop} {
		p.resize(width)
		p.until("(scrollTo(0, 600), scrollY === 600)")
		p.inSight(".warning", "No worker is running")
		p.inSight("#source .bad", "No worker")
		p.shows(0, "#source .good", "")
		if width == laptop {
			p.inSight(".history output", "Record")
		}
		p.photograph("no-worker")
	}
}

func TestAServerThatHangsIsNotLive(t *testing.T) {
	site, streams, _ := liveSite(t, "")
	holder := must(streams.HoldLease(store.Lease{ID: "worker"}, func(store.Lease) {}))
	t.Cleanup(func() { _ = holder.Release() })
	address, _ := serve(t, site)
	p := openTab(t, address)
	p.shows(1, "#source .good", "Live")

	// Every answer needs the index.
	site.index.mu.Lock()
	thaw := sync.OnceFunc(site.index.mu.Unlock)
	defer thaw()
	p.shows(1, "#source .bad", "Not live")
	p.shows(1, ".warning", "Reckon does not answer")
	p.until("performance.getEntriesByType('resource').every(entry => entry.responseStatus > 0)") // no request had to be given up first
	thaw()
	p.shows(1, "#source .good", "Live")
}

func TestAClickSurvivesAChangeOfItsRow(t *testing.T) {
	site, streams, write := liveSite(t, "")
	holder := must(streams.HoldLease(store.Lease{ID: "worker"}, func(store.Lease) {}))
	t.Cleanup(func() { _ = holder.Release() })
	shop, outlet := begin("retail", "shop", time.Hour, "edge"), awaitingApproval()
	write(shop)
	write(outlet)
	address, _ := serve(t, site)
	p := openTab(t, address)
	p.shows(2, "tbody tr", "")

	// Text that is selected in one row survives a change of another.
	p.until("(getSelection().selectAllChildren(%s[0]), true)", matching(".message", "confirm"))
	write(shop.sees(time.Second, "Deployment", events.Verdict{Message: "1 of 2 pods are ready"}))
	p.shows(1, ".message", "1 of 2 pods")
	p.until("String(getSelection()).includes('confirm')")

	mouseUp := p.mouseDown("tbody a", "shop")
	p.until("(performance.clearResourceTimings(), true)")
	write(shop.fails(time.Second, "Deployment", "it crashes"))
	p.until("performance.getEntriesByType('resource').some((entry, i, all) => entry.name.includes('api/instances') && i < all.length - 1)")
	mouseUp()
	p.shows(1, "h1", "Storefront/shop")
	p.shows(1, ".title", "Stalled")
}

func TestAPageOfOneNamespaceSaysSoAndLinksOnlyWithinIt(t *testing.T) {
	site, _, write := liveSite(t, "retail")
	near, far := begin("retail", "near", time.Hour, "edge").deployed(), begin("staging", "far", time.Hour, "edge").deployed()
	heldBy := func(name string, user *lifetime) *lifetime {
		held := events.Problem{Reason: events.ReasonHeld, Message: "held by " + user.instance.String(), Object: user.instance.Ref}
		return begin("retail", name, time.Hour, "edge").deployed().after(time.Minute, events.DeletionSeen{Deletion: events.Deletion{Held: held}})
	}
	cache, queue := heldBy("cache", far), heldBy("queue", near)
	for _, s := range []*lifetime{near, far, cache, queue} {
		write(s)
	}
	address, _ := serve(t, site)
	p := openTab(t, address+"#/"+cache.path())
	p.inSight("#source .badge", "Only namespace retail")
	p.shows(1, "#why li", "in namespace staging, not shown here")
	p.shows(0, "#why a", "")
	p.resize(phone)
	p.photograph("one-namespace")

	p.visit("#/%s", queue.path())
	p.enter("#why a", "held by Storefront/near")
	p.shows(1, "h1", "Storefront/near")
	p.visit("#/%s", far.path())
	p.shows(1, ".warning", "This page has only namespace retail")
}

func TestTheRowsOfAServerThatWasReplacedAreTakenAway(t *testing.T) {
	address, stop := serve(t, FromFile("test", "first.jsonl", exportOf(t, failedBackup()), nil))
	p := openTab(t, address)
	p.shows(1, "tbody tr", "orders")
	stop()
	p.shows(1, ".warning", "Reckon does not answer")

	host := must(url.Parse(address)).Host
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", host))
	second := FromFile("test", "second.jsonl", exportOf(t, awaitingApproval()), nil)
	ended := make(chan error)
	go func() { ended <- second.Serve(t.Context(), listener, "", "another-token") }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	p.shows(1, ".warning", "Open the address that the new one printed")
	p.shows(0, "tbody tr", "")
}

func TestADamagedFileOffersNoDownload(t *testing.T) {
	shop := failedBackup()
	address, _ := serve(t, FromFile("test", "report.jsonl", exportOf(t, shop), errors.New("report.jsonl:9: the file is cut off")))
	p := openTab(t, address+"#/"+shop.path())
	p.shows(1, "#source .bad", "report.jsonl, damaged")
	p.shows(1, ".title", "pass on the file itself")
	p.shows(0, "a[download]", "")
}
