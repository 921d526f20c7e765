package sim

import (
	"maps"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// maxRepairs bounds the rounds of making up what a calm run was missing.
const maxRepairs = 6

// calibrate makes a few runs with no faults, to find a second instance and the edits that work. If the
// instances do not work even then, it leaves it to the first seed to say so.
func (s *Suite) calibrate() error {
	r := &runner{suite: s}
	defer r.close()
	if err := s.install(r); err != nil {
		return err
	}
	calm := r.calmly(nil, edit{})
	for range maxRepairs {
		if calm.failure == nil || !s.supply(calm) {
			break
		}
		calm = r.calmly(nil, edit{})
	}
	for _, about := range slices.Sorted(maps.Keys(calm.assumed)) {
		s.assume("%s", calm.assumed[about])
	}
	if calm.failure != nil {
		return nil
	}
	if len(s.instances) == 1 {
		s.addTwin(r)
	}
	for _, g := range s.givens() {
		for _, change := range s.possibleEdits(g) {
			if failure := r.calmly(g, change).failure; !isDeadEnd(failure) {
				g.edits = append(g.edits, change)
			} else {
				s.assume("%s of %s is never edited, since with %s and no faults: %s", change.path, g.key, compact(change.value), failure.Message)
			}
		}
	}
	s.addEditions(r)
	s.divideBuckets()
	return nil
}

// isDeadEnd tells a change that leads nowhere from one that breaks a guarantee, which is left for a seed to find.
func isDeadEnd(failure *Failure) bool {
	return failure != nil && (failure.Guarantee == convergence || failure.Guarantee == teardownEnds)
}

func refOf(target string, key model.Key) events.Ref {
	return events.Ref{Target: target, Group: key.Group, Kind: key.Kind, Namespace: key.Namespace, Name: key.Name}
}

func bucketOf(key model.Key) uint8 { return refOf(events.Local, key).Key().Bucket() }

func (s *Suite) noteBucket(key model.Key) {
	if key.Group != reckonGroup {
		s.seen[bucketOf(key)] = true
	}
}

func (s *Suite) divideBuckets() {
	for _, g := range s.givens() {
		s.seen[bucketOf(g.key)] = true
	}
	for bucket, seen := range s.seen {
		if seen || !slices.ContainsFunc(s.revisions, func(revision *workflow.Revision) bool {
			return int(bucketOf(workflowKey(revision.Name))) == bucket
		}) {
			s.instanceBuckets = append(s.instanceBuckets, uint8(bucket))
		}
	}
}

// calmly makes everything, and then an edit and its reversal, if one is given.
func (r *runner) calmly(edited *given, change edit) *simulation {
	s := r.open(0, false)
	defer s.finish()
	changed := s.hub.Changed
	s.hub.Changed = func(change model.Change) {
		r.suite.noteBucket(change.Object().Key)
		changed(change)
	}
	s.stopFaults()
	s.becomeReady()
	if edited == nil {
		return s
	}
	original, _ := change.path.Get(edited.manifest)
	for _, value := range []any{change.value, original} {
		if object := s.hub.Find(edited.key); s.failure == nil && object != nil {
			if err := s.user(s.hub).Edit(object, func(tree map[string]any) { model.Set(tree, value, change.path...) }); err != nil {
				s.fail(convergence, "%v", err)
			}
			s.becomeReady()
		}
	}
	return s
}

// supply makes up the namespaces and Secrets that commands were waiting for.
func (s *Suite) supply(calm *simulation) (supplied bool) {
	for _, command := range calm.wanting {
		namespace := command.Object.Namespace
		if s.add(manifestOf("v1", "Namespace", namespace, tree{})) != nil {
			s.assume("the namespace %s exists", namespace)
			supplied = true
		}
		for _, field := range command.Desired.Secrets {
			for _, part := range field.Parts {
				supplied = part.Secret != "" && part.Secret != command.Object.Name && calm.hub.Find(secretKey(namespace, part)) == nil && s.supplyKey(namespace, part) || supplied
			}
		}
	}
	return supplied
}

func secretKey(namespace string, part events.SecretPart) model.Key {
	return model.Key{Kind: "Secret", Namespace: namespace, Name: part.Secret}
}

func (s *Suite) supplyKey(namespace string, part events.SecretPart) bool {
	s.add(manifestOf("v1", "Secret", part.Secret, tree{"metadata": tree{"namespace": namespace}}))
	model.Set(s.find(secretKey(namespace, part)).manifest, encoded("made-up-secret-value"), "data", part.Key)
	s.assume("Secret/%s exists, and has the key %s", part.Secret, part.Key)
	return true
}

// addTwin copies the only instance under another name. Its children's names may
// come from its spec, so if the two collide it changes more of the copy's texts.
func (s *Suite) addTwin(r *runner) {
	first := s.instances[0]
	texts := slices.DeleteFunc(s.possibleEdits(first), func(e edit) bool { return kube.TextAt(e.value) == "" })
	attempts := [][]edit{nil}
	for _, e := range texts {
		attempts = append(attempts, []edit{e})
	}
	for _, changes := range append(attempts, texts) {
		manifest := model.Clone(first.manifest)
		model.Set(manifest, strings.TrimSuffix(first.key.Name, "-a")+"-b", "metadata", "name")
		for _, e := range changes {
			model.Set(manifest, strings.TrimSuffix(kube.TextAt(e.value), "2")+"3", e.path...)
		}
		instances, fixtures, assumptions := s.instances, slices.Clone(s.fixtures), s.Assumptions
		if twin := s.add(manifest); twin != nil {
			s.makeUpUses(twin)
			if r.calmly(nil, edit{}).failure == nil {
				return
			}
		}
		s.instances, s.fixtures, s.Assumptions = instances, fixtures, assumptions
	}
	s.assume("there is only one instance, since no copy of %s could live beside it; add a second to the files", first.key)
}
