package web

import (
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
)

const fullDisk = "exit code 1: pg_dump: error: could not write to output file: No space left on device"

func failedBackup() *lifetime {
	return begin("retail", "orders", 3*time.Hour, "edge").deployed().runs(time.Hour, "backup").fails(time.Minute, "dump", fullDisk)
}

func awaitingApproval() *lifetime {
	return begin("retail", "outlet", 2*time.Hour, regions[:3]...).deployed().after(time.Hour).wants("shop:2.0")
}

func TestARowSaysWhatNeedsAttentionAndItsWholeCause(t *testing.T) {
	p := openTab(t, serveFile(t, exportOf(t, failedBackup(), awaitingApproval(), stories()[0], begin("retail", "calm", time.Hour, "edge").deployed())))
	p.shows(1, "tbody .badge.bad", "RunFailed")
	p.shows(1, "tbody .badge.pending", "Approval")
	p.shows(1, "tbody .badge.good", "")
	for _, width := range []int64{phone, laptop} {
		p.resize(width)
		p.inSight(".message", "keeps crashing: exit code 2")
		p.inSight(".message", fullDisk)
		p.until("document.documentElement.scrollWidth <= innerWidth")
		p.photograph("attention")
	}
	p.search("runfailed")
	p.shows(1, "tbody tr", "")
	p.enter("tbody a", "orders")
	p.shows(1, ".title .badge.bad", "RunFailed")
	p.shows(1, ".node.bad", "dump")
	p.photograph("failed-backup")
}

func TestFiltersFindWhatIsReadyAndYetNeedsAPerson(t *testing.T) {
	ready := func(name string) *lifetime { return begin("retail", name, time.Hour, "edge").deployed() }
	paused := ready("paused").asks(time.Minute, "suspend")
	p := openTab(t, serveFile(t, exportOf(t, ready("calm"), paused, failedBackup(), awaitingApproval(), stories()[0], stories()[5])))
	p.shows(1, ".chip", "All6")
	p.shows(1, "tbody tr", "all resources are ready")
	p.shows(1, "tbody .badge.good", "")
	p.shows(1, "tbody tr:last-child", "calm")
	p.shows(2, ".planned", "failed")
	p.photograph("filters")

	p.enter(".chip", "Needs attention3")
	p.shows(3, "tbody tr", "")
	p.shows(1, "tbody tr", "RunFailed")
	p.shows(1, "tbody tr", "Approval")
	p.shows(1, "tbody tr", "Stalled")
	p.enter(".chip", "Suspended2")
	p.shows(2, "tbody tr", "")
	p.shows(2, "tbody .badge", "Suspended")
	p.enter(".chip", "All")
	p.shows(6, "tbody tr", "")
	p.search("suspended")
	p.shows(2, "tbody tr", "")
	p.enter("tbody a", "paused")
	p.shows(1, ".title .badge", "Suspended")
	p.shows(1, "#why code", "reckon resume")
	p.shows(0, ".title .good, .why.good", "")
}

func TestThePlanIsThatOfTheRunThatMatters(t *testing.T) {
	resumed := awaitingApproval().runs(time.Minute, "backup")
	parkedAt := resumed.state.Position
	resumed.ready(time.Minute, "dump")
	stalled := stories()[0].runs(time.Minute, "backup").ready(time.Minute, "dump")
	p := openTab(t, serveFile(t, exportOf(t, resumed, stalled))+"#/"+resumed.path())
	p.shows(1, ".run", "Run 3 · backup")
	p.shows(1, "#caption", "upgrade · run 2")
	p.shows(1, ".node.pending", "needs approval")

	p.visit("#/%s?at=%d", resumed.path(), parkedAt)
	p.shows(1, "#caption", "backup · run 3")
	p.enter(".run", "Run 2")
	p.shows(1, ".node", "parked")
	p.shows(0, ".node.busy, .step.busy", "")
	p.enter("#caption button", "Show the current run")
	p.shows(1, ".node.busy", "dump")

	p.visit("#/%s", stalled.path())
	p.shows(1, ".run", "Run 3 · backup")
	p.shows(1, ".node.bad", "roll-out")
}

func TestAStepRunsOnlyWhileItsRunDoes(t *testing.T) {
	superseded := awaitingApproval().after(time.Minute).wants("shop:2.1")
	retried := failedBackup().asks(time.Minute, "retry")
	p := openTab(t, serveFile(t, exportOf(t, superseded, retried))+"#/"+superseded.path()+"?run=2")
	p.shows(1, "#caption", "Superseded")
	p.shows(1, ".node", "interrupted")
	p.shows(1, ".step", "Interrupted")
	p.shows(7, ".step", "Not run")
	p.shows(0, ".node.busy, .step.busy", "")
	p.photograph("superseded")

	// It began two hours ago, and is not over because it once failed.
	p.visit("#/%s", retried.path())
	p.shows(1, ".node.busy", "dump")
	p.shows(2, ".length", "1h59m")
}

func TestHealthyObjectsAreReadyWhileAnApprovalWaits(t *testing.T) {
	outlet := awaitingApproval()
	wellAt := outlet.state.Position
	outlet.sees(time.Minute, "on ap-south", events.Verdict{Message: "1 of 2 pods are ready"})
	p := openTab(t, serveFile(t, exportOf(t, outlet)))
	p.visit("#/%s?at=%d", outlet.path(), wellAt)
	p.shows(1, ".facts", "4 of 4 ready")
	p.shows(4, "#objects .badge.good", "ready")
	p.shows(3, ".tiles li", "1 of 1 ready")
	p.until("!/pending/i.test(%s.map(e => e.textContent))", matching("#objects, #targets", ""))
	p.photograph("approval")

	p.enter("button", "Latest")
	p.shows(1, ".facts", "3 of 4 ready")
	p.shows(1, "#objects .badge.bad", "not ready")
}

func TestTheRunningStepIsInSightWithItsWholeName(t *testing.T) {
	shop := begin("retail", "shop", time.Hour, "edge").deployed().runs(time.Minute, "reindex")
	for range 2 {
		shop.ready(time.Minute, "Job")
	}
	p := openTab(t, serveFile(t, exportOf(t, shop)))
	for _, width := range []int64{phone, laptop} {
		p.resize(width)
		p.visit("#/%s", shop.path())
		p.shows(1, ".node.busy", "catalogue-part-3")
		p.until("document.documentElement.scrollWidth <= innerWidth")
		p.photograph("long-names")
		p.until("(document.getElementById('caption').scrollIntoView(), true)")
		p.inSight(".node.busy", "catalogue-part-3")
		p.until("(document.getElementById('timeline').scrollIntoView(), true)")
		p.inSight(".run > span", "Run 2 · reindex")
		p.inSight(".step > span", "catalogue-part-3")
		p.until("%s[0].offsetWidth > 200", matching(".run > span", "Run 2"))
		p.enter("nav a", "Instances")
		p.shows(1, "tbody tr", "shop")
	}
}
