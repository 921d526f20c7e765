package fleet

import (
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	defaultPeriod = 5 * time.Second
	// missedBeats is how many periods an agent may be silent for.
	missedBeats = 3
)

// heartbeat is what an agent says of itself. It carries no time.
type heartbeat struct {
	Format  int    `json:"format"`
	Agent   string `json:"agent"`
	Version string `json:"version,omitempty"`
	Cluster string `json:"cluster,omitempty"`
	// Trouble is why the agent cannot carry out commands, and Unwatched why a watch is failing.
	Trouble   string `json:"trouble,omitempty"`
	Unwatched string `json:"unwatched,omitempty"`
}

// assignment is what the hub wants of a target's agents.
type assignment struct {
	Format int `json:"format"`
	// Registered means that the Target exists. Cluster is empty until an agent has been heard.
	Registered bool          `json:"registered,omitempty"`
	Cluster    string        `json:"cluster,omitempty"`
	Kinds      []kube.Kind   `json:"kinds,omitempty"`
	Period     time.Duration `json:"period"`
	// CopiesSecrets asks for a [SecretSources] watch too.
	CopiesSecrets bool `json:"copiesSecrets,omitempty"`
}

// Sources lists the watches that a target's agent runs for these kinds.
func Sources(target string, kinds []kube.Kind) []events.Source {
	sources := make([]events.Source, len(kinds))
	for i, kind := range kinds {
		sources[i] = events.Source{Watch: events.Watch{Target: target, Role: events.RoleChild, Group: kind.Group, Kind: kind.Kind}, Version: kind.Version}
	}
	return sources
}

// SecretSources is the watch by which the hub hears that a Secret in a target has changed.
func SecretSources(target string) events.Source {
	return events.Source{Watch: events.Watch{Target: target, Role: events.RoleReference, Kind: "Secret"}, Version: "v1"}
}

func (a *assignment) sources(target string) []events.Source {
	sources := Sources(target, a.Kinds)
	if a.CopiesSecrets {
		sources = append(sources, SecretSources(target))
	}
	return sources
}
