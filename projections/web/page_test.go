package web

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections/inspect"
)

func TestAFailedUpgradeCanBeTracedByKeyboard(t *testing.T) {
	all := stories()
	url := serveFile(t, exportOf(t, all...))
	p := openTab(t, url)
	p.shows(6, "tbody tr", "Storefront/")
	p.shows(1, "tbody tr:first-child", "Stalled")
	p.photograph("list")
	p.enter(".chip", "Suspended")
	p.shows(1, "tbody tr", "")
	p.shows(1, "tbody tr", "preview")
	p.shows(1, ".chip:focus", "Suspended")
	p.enter(".chip", "All")
	p.search("RETAIL shop crash")
	p.shows(1, ".pager", "1 of 6")
	p.shows(1, "tbody tr", "Stalled")
	p.press(kb.ArrowDown + kb.Enter)

	p.shows(1, "h1", "Storefront/shop")
	p.shows(1, "#why code", "reckon retry")
	p.shows(8, ".node", "")
	p.shows(8, ".graph path", "")
	p.until("(plan => plan.scrollHeight === plan.clientHeight)(document.getElementById('plan'))")
	p.shows(1, ".node.bad", "roll-out")
	p.until("%s[0].offsetLeft === %s[0].offsetLeft", matching(".node", "backup"), matching(".node", "warm-cache"))
	p.shows(1, ".tiles .bad", "eu-west")
	p.shows(1, ".run", "Succeeded")
	p.photograph("instance")

	p.enter(".node", "roll-out")
	p.shows(0, "summary", "migrate")
	p.enter("summary", "Deployment/server on eu-west configured")
	p.shows(1, ".diff .bad", "shop:1.4")
	p.shows(1, ".diff .good", "shop:1.5")
	p.shows(1, ".opened pre", `"outcome": "configured"`)
	p.enter(".opened button", "Show the state then")
	p.shows(1, ".node.busy", "roll-out")
	p.photograph("past")

	p.enter("input[type=range]", "")
	p.press(kb.Home)
	p.shows(1, "output", "Record 1 of")
	p.shows(1, ".run", "")
	p.press("]")
	p.shows(1, "output", "Record 2 of")
	p.do(chromedp.Reload())
	p.shows(1, "output", "Record 2 of")
	p.enter("button", "Latest")
	p.shows(1, ".title", "Stalled")

	p.enter("#incarnations a", all[1].instance.UID[:8])
	p.shows(1, ".title", "Ended")
	p.photograph("ended")
	p.until("location.hash = %q", fmt.Sprintf("#/%s?uid=%s", all[3].instance.Key(), all[3].instance.UID))
	p.shows(120, ".tiles li", "")
	p.photograph("fleet")
	p.until("location.hash = '#/0123'")
	p.shows(1, ".warning", "No such history")

	p.until("localStorage.theme = document.documentElement.dataset.theme")
	p.until("window.before = getComputedStyle(document.body).backgroundColor")
	p.enter("#theme", "")
	p.until("getComputedStyle(document.body).backgroundColor !== before")
	p.until("performance.getEntriesByType('resource').every(entry => entry.name.startsWith(%q))", url)
}

func TestMarkupIsShownAsText(t *testing.T) {
	hostile := begin(markup, markup, time.Hour, markup).wants(markup).
		sees(time.Second, "Deployment", events.Verdict{Failed: true, Message: markup})
	url, _ := serve(t, FromFile("test", markup, exportOf(t, hostile), errors.New(markup)))
	p := openTab(t, url)
	const harmless = "document.title !== 'ran' && !document.querySelector('body script, img:not(.brand img)')"
	p.shows(3, "td", markup)
	p.shows(2, "#source, .warning", markup)
	p.until(harmless)
	p.enter("tbody a", "")
	p.shows(5, "h1, .facts, #why, #targets, #objects", markup)
	p.enter("summary", markup+" configured")
	p.until("%s.length", matching(".opened pre", "<script>"))
	p.until(harmless)
	p.photograph("markup")
	// Even a slip in the page's own code would be stopped.
	p.until("(() => { try { document.body.innerHTML = '<b>' } catch { return true } })()")
}

func TestTenThousandInstancesComeAPageAtATime(t *testing.T) {
	p := openTab(t, serveFile(t, crowd(10_000)))
	p.shows(1, ".pager", "10,000 of 10,000")
	p.shows(pageSize, "tbody tr", "")
	p.enter("button", "Next")
	p.shows(1, "tbody tr:first-child", "shop-00100")
	p.search("shop-0999")
	p.shows(10, "tbody tr", "")
}

func TestThePageFollowsNATSAndSaysWhenItCannot(t *testing.T) {
	server := bustest.Start(t)
	conn := server.Connect()
	streams := must(store.Open(t.Context(), conn, store.Options{}))
	written := map[*lifetime]int{}
	write := func(s *lifetime) {
		id := s.instance.History()
		head := must(streams.Head(t.Context(), id))
		for _, record := range s.records[written[s]:] {
			head = must(streams.Append(t.Context(), id, head, record))
		}
		written[s] = len(s.records)
	}
	url, stop := serve(t, Live("test", "retail", func(ctx context.Context) (inspect.Sources, func(), error) {
		reader, err := store.Open(ctx, conn, store.Options{ReadOnly: true})
		return inspect.Sources{Store: reader}, func() {}, err
	}))
	p := openTab(t, url)
	p.shows(1, ".empty", "No instances in namespace retail")
	p.shows(1, ".warning", "No worker is running")
	p.photograph("empty")

	shop := begin("retail", "shop", time.Minute, "edge")
	write(begin("staging", "elsewhere", time.Minute))
	write(shop)
	p.shows(1, "tbody tr", "Reconciling")
	p.shows(1, ".pager", "1 of 1")
	holder := must(streams.HoldLease(store.Lease{ID: "worker"}, func(store.Lease) {}))
	p.shows(0, ".warning", "")

	p.enter("tbody a", "shop")
	p.shows(1, ".node.busy", "start")
	p.enter("summary", "ConfigMap/settings created")
	write(shop.deployed())
	p.shows(1, ".title", "Ready")
	p.shows(1, "output", fmt.Sprintf("Record %d of %[1]d", shop.state.Position))
	p.shows(1, "details[open] summary:focus", "ConfigMap/settings created")
	if err := holder.Release(); err != nil {
		t.Fatal(err)
	}
	p.shows(1, ".warning", "No worker is running")

	p.enter("nav a", "Instances")
	server.Stop()
	p.shows(1, ".warning", "The histories cannot be read")
	server.Start()
	server.Wipe()
	streams = must(store.Open(t.Context(), server.Connect(), store.Options{}))
	write(begin("retail", "outlet", time.Minute))
	p.shows(1, "tbody tr", "outlet")
	p.shows(1, ".pager", "1 of 1")
	stop()
	p.shows(1, ".warning", "Reckon does not answer")
}
