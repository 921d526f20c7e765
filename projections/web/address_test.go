package web

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
)

func TestABookmarkOpensWhatItNamesOrSaysWhyNot(t *testing.T) {
	all := stories()
	shop, predecessor := all[0], all[1]
	shop.records = []events.Record{must(engine.Snapshot(shop.state, "snapshot"))}
	p := openTab(t, serveFile(t, exportOf(t, shop, predecessor))+"#/"+shop.path()+"?run=1")
	p.shows(1, ".warning", "Run 1 is no longer kept")
	p.shows(0, ".node", "")
	p.photograph("trimmed")
	p.enter("button", "Show the current run")
	p.shows(1, ".node.bad", "roll-out")
	p.shows(0, ".warning", "")

	for _, bookmark := range [][2]string{
		{"?at=2", "Record 2 is no longer kept"},
		{"?at=999", "has no record 999"},
		{"?run=9", "has no run 9"},
		{"?run=2&step=gone", "Run 2 has no step gone"},
		{"?run=two", "run is two; it must be a whole number"},
		{"/more", "There is nothing at this address"},
	} {
		p.visit("#/%s%s", shop.path(), bookmark[0])
		p.shows(1, ".warning", bookmark[1])
	}

	key := shop.instance.Key()
	for _, form := range []string{"#/%s?uid=%.8s", "#/%s/%.8s"} {
		p.visit(form, key, "00000000")
		p.shows(1, ".warning", "has no incarnation here that starts with 00000000")
		p.shows(0, "h1", "")
		p.shows(2, "#others a", "")
		p.visit(form, key, predecessor.instance.UID)
		p.shows(1, ".facts", predecessor.instance.UID)
		p.until("location.hash === %q", "#/"+predecessor.path())
	}
}

func TestAShortUIDThatFitsTwoOpensNeither(t *testing.T) {
	file := exportOf(t, begin("retail", "shop", time.Hour), begin("retail", "shop", time.Minute))
	file.Histories[0].State.Instance.UID, file.Histories[1].State.Instance.UID = "abcd1", "abcd2"
	p := openTab(t, serveFile(t, file))
	p.visit("#/%s?uid=abcd", file.Histories[0].State.Instance.Key())
	p.shows(1, ".warning", "more than one incarnation")
	p.shows(0, "h1", "")
}

func TestGoingBackKeepsTheFilterAndThePosition(t *testing.T) {
	p := openTab(t, serveFile(t, crowd(300)))
	p.search("shop")
	p.enter(".chip", "Ready")
	p.enter("button", "Next")
	p.shows(1, "tbody tr:first-child", "shop-00100")
	for _, back := range []func(){
		func() { p.until("(history.back(), true)") },
		func() { p.enter("nav a", "Instances") },
	} {
		p.enter("tbody a", "shop-00170")
		p.shows(1, ".title", "Ready")
		p.until("scrollY === 0")
		back()
		p.inSight("tbody a:focus", "shop-00170")
		p.until("document.querySelector('input').value === 'shop'")
		p.shows(1, ".chip[aria-pressed=true]", "Ready")
	}

	p.enter("tbody a", "shop-00170")
	p.shows(1, ".title", "Ready")
	p.search("settings")
	p.shows(0, "summary", "Deployment")
	p.do(chromedp.Reload())
	p.shows(1, "summary", "ConfigMap/settings created")
	p.shows(0, "summary", "Deployment")
}
