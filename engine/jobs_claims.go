package engine

import (
	"slices"

	"github.com/reckon-dev/reckon/events"
)

// claimsBeingDeleted lists the claims in the hub that Reckon has deleted, and that have not yet gone.
func (s *State) claimsBeingDeleted() (claims []events.Ref) {
	for entry := range s.Objects.from(events.Ref{Target: events.Local, Kind: "PersistentVolumeClaim"}) {
		if !isClaim(entry.Object) {
			break
		}
		if entry.Deleting {
			claims = append(claims, entry.Object)
		}
	}
	return claims
}

// blocksAny is true of a step's Job that mounts one of the claims. Even a finished pod keeps a claim from going.
func (e *Entry) blocksAny(claims []events.Ref) bool {
	return e.isStepJob() && slices.ContainsFunc(claims, func(claim events.Ref) bool {
		// After a lost history nothing says what the Job mounts.
		return claim.Namespace == e.Object.Namespace && (e.Applied == nil || mounts(e.Applied, claim.Name))
	})
}

func mounts(job *events.Desired, claim string) bool {
	type volume struct{ PersistentVolumeClaim struct{ ClaimName string } }
	type pod struct{ Volumes []volume }
	spec := specOf[struct{ Template struct{ Spec pod } }](job)
	return slices.ContainsFunc(spec.Template.Spec.Volumes, func(v volume) bool { return v.PersistentVolumeClaim.ClaimName == claim })
}
