package workers

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// withOutcomes completes a checkpoint of format 1, which lists the once steps that have started and not how they
// ended. The status that was written with it names the step that was running, and those that had failed. An
// attached object has no such status, so there all are in doubt unless a deploy has succeeded.
func withOutcomes(checkpoint events.Checkpoint, instance kube.Object, attached bool) events.Checkpoint {
	if len(checkpoint.Once) == 0 || checkpoint.Unfinished != nil {
		return checkpoint
	}
	var status struct {
		ActivePlan struct {
			Name string `json:"name"`
			Step string `json:"step"`
		} `json:"activePlan"`
		Summary struct {
			Failures []struct {
				Plan string `json:"plan"`
				Step string `json:"step"`
			} `json:"failures"`
		} `json:"summary"`
	}
	told := !attached && kube.Unmarshal(instance.Member("status"), &status) == nil
	open := []string{status.ActivePlan.Name + "/" + status.ActivePlan.Step}
	for _, failure := range status.Summary.Failures {
		open = append(open, failure.Plan+"/"+failure.Step)
	}
	checkpoint.Unfinished, checkpoint.InDoubt = []string{}, map[string]string{}
	for _, key := range checkpoint.Once {
		if told && slices.Contains(open, key) || !told && checkpoint.Inputs == "" {
			checkpoint.Unfinished, checkpoint.InDoubt[key] = append(checkpoint.Unfinished, key), ""
		}
	}
	return checkpoint
}
