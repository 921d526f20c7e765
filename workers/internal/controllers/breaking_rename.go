package controllers

import (
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// renameChange finds the instances that would never learn of a field's rename, because a revision drops its marker
// before they have taken it. They would see one field go and another come, and run the plans for that.
type renameChange struct {
	dropped []schema.Rename
	status  *workflowStatus
	load    func([]byte) (*workflow.Revision, error)
	// loaded has nil for a revision that the status does not keep.
	loaded map[string]*workflow.Revision
}

// newRenameChange gives nil if no instance can be harmed.
func newRenameChange(revision, current *workflow.Revision, status *workflowStatus, load func([]byte) (*workflow.Revision, error)) *renameChange {
	if current == nil {
		return nil
	}
	kept := revision.FieldRenames()
	dropped := slices.DeleteFunc(current.FieldRenames(), func(rename schema.Rename) bool {
		return revision.UsesFormerName(rename) || slices.ContainsFunc(kept, func(other schema.Rename) bool {
			return other.Former == rename.Former && slices.Equal(other.Parent, rename.Parent)
		})
	})
	if len(dropped) == 0 {
		return nil
	}
	return &renameChange{dropped, status, load, map[string]*workflow.Revision{current.Hash: current, revision.Hash: revision}}
}

func (c *renameChange) breakages(instance kube.Object) (breakages []breakage) {
	if c == nil || instance.Terminating() {
		return nil
	}
	hash := instanceStatusOf(instance).Checkpoint.Revision
	if hash == "" {
		return nil
	}
	if _, tried := c.loaded[hash]; !tried {
		c.loaded[hash], _ = c.load(c.status.kept(hash))
	}
	for _, rename := range c.dropped {
		if own := c.loaded[hash]; own == nil || own.UsesFormerName(rename) {
			breakages = append(breakages, breakage{definitionPath(rename.Parent.String()), fmt.Sprintf(
				"%s.%s has lost the marker formerly=%s, which an instance on an earlier revision still needs; keep it until the rollout has reached every instance",
				rename.Parent, rename.Present, rename.Former)})
		}
	}
	return breakages
}
