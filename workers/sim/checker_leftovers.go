package sim

import (
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// leftover describes something that has outlasted its incarnation, or is empty.
func (c *checker) leftover() string {
	for _, site := range c.sites {
		for _, object := range site.Objects() {
			w := c.works[object.UID]
			switch {
			case c.outlastsTeardown(site, object):
				return site.describe(object.Key) + ", a saved render, remains after its instance has gone"
			case w == nil || c.object(w.life) != nil:
			case object.Terminating() && object.HasFinalizer("reckon.dev/job") && !w.stripped:
				return fmt.Sprintf("%s keeps Reckon's finalizer after %s, for which it was made, has gone", site.describe(object.Key), w.life.key)
			case !object.Terminating() && !c.mayRemain(w):
				return fmt.Sprintf("%s remains after %s, for which it was made, has gone", site.describe(object.Key), w.life.key)
			}
		}
	}
	return ""
}

// retains also heeds a Retain that has only been written, as a teardown does.
func (c *checker) retains(w *work) bool {
	for e := range c.drafted {
		if e.workflow == w.life.revision.Name && slices.Contains(e.policies(w.resource), policyRetain) {
			return true
		}
	}
	return w.retain || c.ever(w, policyRetain)
}

func (c *checker) mayHoldData(w *work) bool {
	return w.data || c.ever(w, policyConfirm) || c.suite.defines(w.key)
}

// mayRemain reports whether an object may outlast its incarnation.
func (c *checker) mayRemain(w *work) bool {
	l := w.life
	if c.retains(w) || w.excused != "" || l.orphaned || l.abandoned {
		return true
	}
	return c.mayHoldData(w) && (l.untidy || l.unselected || l.skipped) || w.key.Kind == "Namespace" && c.sheltersWhatRemains(w)
}

func (c *checker) sheltersWhatRemains(namespace *work) bool {
	for _, w := range c.works {
		if w.site == namespace.site && w.key.Namespace == namespace.key.Name && c.mayRemain(w) {
			return true
		}
	}
	return false
}

// noteStranger lets a namespace be kept for an object in it whose labels say that it is retained, or is another instance's data.
func (c *checker) noteStranger(site *site, stranger *model.Object) {
	namespace := site.Find(model.Key{Kind: "Namespace", Name: stranger.Namespace})
	if namespace == nil {
		return
	}
	w, labels := c.works[namespace.UID], stranger.Labels
	if w == nil || labels[events.LabelIncarnation] == "" {
		return
	}
	others := labels[events.LabelIncarnation] != w.life.instance.Incarnation()
	if labels[events.LabelRetain] != "" || others && (storesData(stranger.Key) || labels[events.LabelConfirm] != "") {
		w.excused = "someone put an object with the labels of data in it"
	}
}
