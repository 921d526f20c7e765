package sim

import (
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// Rollouts: a revision reaches no more instances than the policy allows. This goes only by what users
// did and by the edition in each instance's ConfigMap, and reads nothing that a rollout says of itself.

const rollouts = "rollouts"

// fleetLedger is what has happened to a fleet.
type fleetLedger struct {
	editions map[string]*editionLedger
	// edits counts those of the Workflow, from 1.
	edits int
}

type editionLedger struct {
	// firstEdit and lastEdit are those that wrote it.
	firstEdit, lastEdit int
	// chances counts the edits that wrote it, and the requests since the first of them that let a halted rollout go on.
	chances int
	// approved means that a user has approved something since it was first written.
	approved bool
	// reached has each instance that has had it, and is true of those that the policy had to protect.
	reached map[*life]bool
}

func newFleetLedger() fleetLedger {
	first := &editionLedger{approved: true, reached: map[*life]bool{}}
	return fleetLedger{editions: map[string]*editionLedger{firstEdition: first}}
}

func (c *checker) noteFleetEdit(e *edition) {
	if c.suite.fleet == nil {
		return
	}
	c.fleet.edits++
	name := editionIn(e.spec)
	if c.fleet.editions[name] == nil {
		c.fleet.editions[name] = &editionLedger{firstEdit: c.fleet.edits, reached: map[*life]bool{}}
	}
	c.fleet.editions[name].lastEdit = c.fleet.edits
	c.fleet.editions[name].chances++
	// A request that Reckon has yet to read may be taken for this edition.
	for annotation, text := range c.fleetWorkflow().Annotations {
		if strings.HasPrefix(annotation, events.RequestPrefix) && !strings.Contains(text, `"suspend"`) {
			c.fleet.editions[name].chances++
		}
	}
}

func (c *checker) noteRequest(action events.Action) {
	for _, e := range c.fleet.editions {
		e.approved = e.approved || action == events.ActionApprove
		if action == events.ActionSkip || action == events.ActionRetry {
			e.chances++
		}
	}
}

// mostPerChance is how many instances that were well a bad edition may reach before the rollout must halt.
func (d *fleetDesign) mostPerChance() int {
	batch := 1
	switch size := d.size.(type) {
	case int64:
		batch = int(size)
	case string: // a quarter
		batch = (len(steadyShops) + len(otherShops)) / 4
	}
	return d.maxFailures + batch
}

// checkReach judges a write of Reckon's to an instance's object.
func (c *checker) checkReach(l *life, change model.Change) {
	if c.suite.fleet == nil || change.After == nil || change.After.Key.Kind != "ConfigMap" {
		return
	}
	name, was := kube.TextAt(change.After.Tree, "data", "edition"), ""
	if change.Before != nil {
		was = kube.TextAt(change.Before.Tree, "data", "edition")
	}
	if name == was {
		return
	}
	e, restores := c.fleet.editions[name], c.counts.Faults[faultRestore]
	// Once every steady instance has had an edition, it may be the stable one.
	mayBeStable := !slices.ContainsFunc(c.lives, func(other *life) bool {
		_, isReached := e.reached[other]
		return slices.Contains(steadyShops, other.key.Name) && !isReached
	})
	isProtected := !l.wasPinned && !l.hasFailed && !mayBeStable
	e.reached[l] = e.reached[l] || isProtected
	harmed := 0
	for other, wasProtected := range e.reached {
		if wasProtected && c.alive(other) && !other.wasPinned {
			harmed++
		}
	}
	isCanary := c.suite.fleet.canaries && slices.Contains(canaryShops, l.key.Name)
	switch most := (e.chances + restores) * c.suite.fleet.mostPerChance(); {
	case isBad(name) && isProtected && harmed > most:
		c.fail(rollouts, "the bad edition %s has reached %d instances that were well, %s the last, where the policy allows %d", name, harmed, l.key, most)
	case isProtected && c.suite.fleet.approval && !e.approved && !isCanary:
		c.fail(rollouts, "the edition %s has reached %s, whose wave nobody has approved", name, l.key)
	case was != "" && !l.wasPinned && restores == 0 && e.lastEdit < c.fleet.editions[was].firstEdit:
		c.fail(rollouts, "%s has gone back from the edition %s to %s, which nobody asked for", l.key, was, name)
	}
}

// checkShopsAreAlive is for a fleet at rest, however far its rollout has got.
func (c *checker) checkShopsAreAlive() {
	for _, l := range c.lives {
		if !c.alive(l) || !slices.Contains(steadyShops, l.key.Name) {
			continue
		}
		want := kube.TextAt(c.object(l).Tree, c.suite.fleet.valuePath()...)
		settings := c.hub.Find(model.Key{Kind: "ConfigMap", Namespace: l.key.Namespace, Name: l.key.Name + "-settings"})
		if settings == nil || kube.TextAt(settings.Tree, "data", "value") != want {
			c.fail(rollouts, "%s has not carried out an edit of its own: %s", l.key, c.why(l))
		}
	}
}
