package workers

import (
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Unseen reports whether an instance has been edited or deleted in a way that
// its history has yet to record. The revision is that of the newest inputs.
func Unseen(state *engine.State, revision *workflow.Revision, object kube.Object) bool {
	switch {
	case state.Deletion != nil || !object.Exists():
		return false
	case object.Terminating():
		return true
	case state.Desired == nil || revision == nil || state.Awaited.Reason != "" || object.Version() <= state.Versions[versionOfSelf]:
		return false
	}
	self, err := object.Fields()
	if err != nil {
		return false
	}
	if !revision.Attached && self["spec"] == nil {
		self["spec"] = map[string]any{}
	}
	return !sameReads(selfPaths(revision), decode(state.Desired.Self), asInput(readable(self), revision, revision.InputReads("self")))
}
