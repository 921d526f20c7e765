package story

import (
	"fmt"
	"strconv"

	"github.com/reckon-dev/reckon/events"
)

// rollout tells the events that only a Workflow's rollout history has.
func (s scene) rollout(event events.Event) Line {
	switch e := event.(type) {
	case events.WorkflowSeen:
		return detail("the Workflow has revision %s", e.Revision)
	case events.RolloutCheckpointFound:
		if e.Checkpoint.Record == "" {
			return detail("the stable revision is %s", e.Checkpoint.Stable)
		}
		return say(Pending, "going on from the Workflow's status, since it was renamed or part of its history was lost")
	case events.InstancesListed:
		return detail("the instances are listed: %d new, %d gone", len(e.Unknown), e.Gone.Len())
	case events.InstancesSeen:
		return detail("news of %s", instances(len(e.Reports)+e.Gone.Len()))
	case events.RolloutStarted:
		if e.Back {
			return say(Heading, "rollout %d starts: back to revision %s", e.Number, e.Revision)
		}
		return say(Heading, "rollout %d starts: revision %s", e.Number, e.Revision)
	case events.RolloutSurveyed:
		return detail("every instance has reported")
	case events.InstancesAdmitted:
		if e.Wave == 0 {
			return say(Plain, "admitted at once, being unwell: %s", s.named(e.Instances))
		}
		return say(Plain, "wave %d admits %s", e.Wave, s.named(e.Instances)).inWave(e.Wave)
	case events.InstancesFailed:
		if len(e.Failures) == 0 {
			return say(Bad, "no instance failed")
		}
		first := e.Failures[0]
		line := say(Bad, "%s became %s", Qualified(first.Namespace, first.Name), first.State).with(": ", first.Message)
		if len(e.Failures) > 1 {
			line.Text += fmt.Sprintf("; %d more failed", len(e.Failures)-1)
		}
		return line
	case events.InstancesExcused:
		return say(Plain, "the rollout goes on without %s", s.named(e.Instances))
	case events.RolloutRetried:
		return say(Plain, "the failures no longer count")
	case events.RolloutCompleted:
		return say(Good, "the revision is rolled out")
	}
	return waveLine(event)
}

func waveLine(event events.Event) Line {
	switch e := event.(type) {
	case events.WaveApprovalAsked:
		return say(Pending, "wave %d waits for approval", e.Wave).with(": ", e.Message).inWave(e.Wave)
	case events.WaveApproved:
		return say(Good, "wave %d is %s", e.Wave, e.Verdict).inWave(e.Wave)
	case events.WaveRejected:
		return say(Bad, "wave %d is %s", e.Wave, e.Verdict).inWave(e.Wave)
	case events.WindowSkipped:
		return say(Plain, "wave %d goes on outside the window", e.Wave).inWave(e.Wave)
	case events.WavePaused:
		return say(Pending, "the pause after wave %d begins", e.Wave).inWave(e.Wave)
	case events.WavePassed:
		return say(Good, "the pause after wave %d is over", e.Wave).inWave(e.Wave)
	}
	return Line{}
}

func (l Line) inWave(wave int) Line { return l.in(0, strconv.Itoa(wave)) }

func instances(count int) string {
	if count == 1 {
		return "1 instance"
	}
	return fmt.Sprintf("%d instances", count)
}
