package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
)

// Spared is what the latest change has given up on: the resources of steps that
// a user skipped, and the targets and items whose failure a batch tolerated. Converging on
// them after the last step would only fail again.
type Spared struct {
	Resources []string     `json:"resources,omitempty"`
	Targets   []string     `json:"targets,omitempty"`
	Objects   []events.Ref `json:"objects,omitempty"`
}

func (s Spared) includes(target string) bool { return !slices.Contains(s.Targets, target) }

// covers also spares whatever reads a spared resource, since it may never render.
func (s Spared) covers(resource *workflow.Resource, target string) bool {
	spared := func(id string) bool { return slices.Contains(s.Resources, id) }
	return spared(resource.ID) || slices.ContainsFunc(resource.Refers, spared) || !s.includes(target)
}

// convergeable lists the resources that converging applies.
func (s Spared) convergeable(revision *workflow.Revision) []*workflow.Resource {
	return slices.DeleteFunc(slices.Clone(revision.Resources), func(resource *workflow.Resource) bool {
		return resource.Manual || slices.Contains(s.Resources, resource.ID)
	})
}
