package events

import "reflect"

// eventsByName gives each type of event the name under which it is stored.
// A Go type may be renamed. A stored name is never changed or reused.
var eventsByName = map[string]Event{
	// Facts are what a worker learned. Each says how things are, never that something was seen to change.
	"ChartSourcesRotated": ChartSourcesRotated{},
	"CheckpointFound":     CheckpointFound{},
	"CommandDoubted":      CommandDoubted{},
	"CommandTried":        CommandTried{},
	"DeletionSeen":        DeletionSeen{},
	"DependentMade":       DependentMade{},
	"InputsAwaited":       InputsAwaited{},
	"InputsChanged":       InputsChanged{},
	"InstanceSeen":        InstanceSeen{},
	"KindsResolved":       KindsResolved{},
	"NoticeClosed":        NoticeClosed{},
	"NoticeRaised":        NoticeRaised{},
	"NoticeSent":          NoticeSent{},
	"NoticesDelayed":      NoticesDelayed{},
	"ObjectFound":         ObjectFound{},
	"ObjectMissed":        ObjectMissed{},
	"ObjectSeen":          ObjectSeen{},
	"OccupantSeen":        OccupantSeen{},
	"OwnershipSeen":       OwnershipSeen{},
	"RequestSeen":         RequestSeen{},
	"ResponseSeen":        ResponseSeen{},
	"RetentionSeen":       RetentionSeen{},
	"ReturnSeen":          ReturnSeen{},
	"SourcesRotated":      SourcesRotated{},
	"StatusTried":         StatusTried{},
	"StraySeen":           StraySeen{},
	"TargetSeen":          TargetSeen{},
	"WaitValuesSeen":      WaitValuesSeen{},

	// Decisions are what the engine concluded from the facts.
	"Abandoned":         Abandoned{},
	"AdoptionAllowed":   AdoptionAllowed{},
	"ApplyHeld":         ApplyThrottled{},
	"BatchFinished":     BatchFinished{},
	"BatchStarted":      BatchStarted{},
	"Checkpointed":      Checkpointed{},
	"CommandDropped":    CommandDropped{},
	"CommandIssued":     CommandIssued{},
	"ConfirmationAsked": ConfirmationAsked{},
	"CorrectionsReset":  CorrectionsReset{},
	"DeletionJudged":    DeletionJudged{},
	"DriftReported":     DriftReported{},
	"Ended":             Ended{},
	"HookFinished":      HookFinished{},
	"ItemFinished":      ItemFinished{},
	"ItemStarted":       ItemStarted{},
	"JobExpired":        JobExpired{},
	"JobFinished":       JobFinished{},
	"JobRecovered":      JobRecovered{},
	"ObjectConfirmed":   ObjectConfirmed{},
	"ObjectForgotten":   ObjectForgotten{},
	"ObjectJudged":      ObjectJudged{},
	"OccupantJudged":    OccupantJudged{},
	"OutageJudged":      OutageJudged{},
	"OverlayLeft":       OverlayLeft{},
	"PlanDequeued":      PlanDequeued{},
	"PlanQueued":        PlanQueued{},
	"PlanScheduled":     PlanScheduled{},
	"Recovered":         Recovered{},
	"ReleaseAdvanced":   ReleaseAdvanced{},
	"ReleaseFinished":   ReleaseFinished{},
	"ReleaseStarted":    ReleaseStarted{},
	"RendersDropped":    RendersDropped{},
	"RequestAnswered":   RequestAnswered{},
	"ResourcesJudged":   ResourcesJudged{},
	"Resumed":           Resumed{},
	"RevisionAdvanced":  RevisionAdvanced{},
	"RunFailed":         RunFailed{},
	"RunParked":         RunParked{},
	"RunResumed":        RunResumed{},
	"RunStarted":        RunStarted{},
	"RunSucceeded":      RunSucceeded{},
	"RunSuperseded":     RunSuperseded{},
	"StepApproved":      StepApproved{},
	"StepFailed":        StepFailed{},
	"StepRenamed":       StepRenamed{},
	"StepRetried":       StepRetried{},
	"StepSkipped":       StepSkipped{},
	"StepStarted":       StepStarted{},
	"StepSucceeded":     StepSucceeded{},
	"StepWaited":        StepWaited{},
	"StrayJudged":       StrayJudged{},
	"Suspended":         Suspended{},
	"TargetCaughtUp":    TargetCaughtUp{},
	"TargetDeferred":    TargetDeferred{},
	"WindowAwaited":     WindowAwaited{},
	"WindowPassed":      WindowPassed{},
	"WindowsChecked":    WindowsChecked{},

	// A rollout history has these facts, and RequestSeen.
	"InstancesListed":        InstancesListed{},
	"InstancesSeen":          InstancesSeen{},
	"RolloutCheckpointFound": RolloutCheckpointFound{},
	"WorkflowSeen":           WorkflowSeen{},

	// It has these decisions, and RequestAnswered, Resumed and Suspended.
	"InstancesAdmitted": InstancesAdmitted{},
	"InstancesExcused":  InstancesExcused{},
	"InstancesFailed":   InstancesFailed{},
	"RolloutCompleted":  RolloutCompleted{},
	"RolloutRetried":    RolloutRetried{},
	"RolloutStarted":    RolloutStarted{},
	"RolloutSurveyed":   RolloutSurveyed{},
	"WaveApprovalAsked": WaveApprovalAsked{},
	"WaveApproved":      WaveApproved{},
	"WavePassed":        WavePassed{},
	"WavePaused":        WavePaused{},
	"WaveRejected":      WaveRejected{},
	"WindowSkipped":     WindowSkipped{},
}

var namesByType = func() map[reflect.Type]string {
	names := make(map[reflect.Type]string, len(eventsByName))
	for name, event := range eventsByName {
		names[reflect.TypeOf(event)] = name
	}
	return names
}()

// TypeOf gives the name under which an event is stored. It is empty for a value that cannot be stored, such as a pointer to an event.
func TypeOf(event Event) string { return namesByType[reflect.TypeOf(event)] }
