package workers

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A resync skips a settled name, so whatever a look at rest reads from memory must be part of the evidence.
// List a new field here once it is clear which of these reasons holds for it.
func TestTheEvidenceCoversAllThatALookReads(t *testing.T) {
	accounted := map[string]string{
		"is compared at a resync": `cache.chartKinds cache.world cache.definitions cache.rollouts cache.workflowChanges cache.queries cache.names name.incarnations
			incarnation.sequence incarnation.knownHead incarnation.gapReported incarnation.headInDoubt Worker.relisted`,
		"is read only by a look that isBusy, or that calls a port": `cache.outboxes cache.holds cache.workflowsRead cache.workflowsListed cache.fetched
			incarnation.results incarnation.retries incarnation.stale incarnation.inherited incarnation.unchecked incarnation.snapshots
			incarnation.forgetAt incarnation.revisionMissed Worker.requests Worker.started`,
		"is covered by rereadsAtResync":     `incarnation.checkpointConfigMap incarnation.dependent`,
		"is dropped before a thorough look": `incarnation.baseline incarnation.health incarnation.engineCache incarnation.targets`,
		"is changed only by the name's looks": `incarnation.state incarnation.packed incarnation.instance incarnation.loaded incarnation.podChecks
			incarnation.foreignUIDs incarnation.observed incarnation.checkedParent incarnation.affected incarnation.progress incarnation.ownersVersion
			incarnation.restoresSeen name.looking`,
		"does not change while an object that depends on it exists": `cache.readPorts cache.owned cache.revisions cache.scopes incarnation.id Worker.cache Worker.config`,
		"decides nothing in a look": `cache.mu cache.push cache.unexplained cache.unusedRevisions name.resync Worker.wakeUp Worker.queue Worker.takeover Worker.failures
			Worker.lastTaken Worker.processors Worker.resyncs Worker.settled Worker.settling Worker.dictionaries`,
	}
	var listed []string
	for _, fields := range accounted {
		listed = append(listed, strings.Fields(fields)...)
	}
	for _, memory := range []reflect.Type{reflect.TypeFor[Worker](), reflect.TypeFor[cache](), reflect.TypeFor[name](), reflect.TypeFor[incarnation]()} {
		for field := range memory.Fields() {
			if id := memory.Name() + "." + field.Name; !slices.Contains(listed, id) {
				t.Errorf("%s is not accounted for: a resync would skip a look although it had changed", id)
			}
		}
	}
}
