package web

import (
	"testing"
	"time"
)

func TestThePageSaysWhenAWindowOpens(t *testing.T) {
	shop := begin("retail", "shop", time.Hour, "edge").deployed().runs(time.Minute, "restart")
	address, _ := serve(t, FromFile("test", "report.jsonl", exportOf(t, shop), nil))
	p := openTab(t, address)
	p.shows(1, ".message", "02-29T00:00:00Z")
	p.shows(1, ".badge.pending", "Window")
	p.visit("#/%s", shop.path())
	p.shows(1, "#why", "02-29T00:00:00Z")
	p.shows(1, "#why", "reckon skip storefront/shop window --run 2")
	p.photograph("window")
}
