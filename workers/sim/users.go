package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const userActor = "user"

// users is what people have done to the clusters, and are waiting to do.
type users struct {
	actions  int
	requests int
	// rolloutHelp counts the requests of Workflows since faults stopped.
	rolloutHelp int
	// orderly means that instances are being deleted in the ordinary way, with all their children in place.
	orderly bool
	// givenAs has the given that each object was made from, by UID.
	givenAs map[string]*given
	// replacing are the objects to create again as soon as their names are free.
	replacing []replacement
	// strangers are the UIDs of objects that only stand in the way, and copies those that a backup tool restored.
	strangers []string
	copies    map[string]*life
	// bookkeeping has the UIDs of what Reckon made for its own use, and lateBookkeeping those of them that landed late or were restored.
	bookkeeping     map[string]bool
	lateBookkeeping []string
}

type replacement struct {
	given *given
	// annotations are those of the old object, as a manifest that was exported from it would have.
	annotations map[string]any
}

func newUsers() users {
	return users{givenAs: map[string]*given{}, copies: map[string]*life{}, bookkeeping: map[string]bool{}}
}

// The first three are in every script.
var userActions = []*kind{
	{"create", 4, (*simulation).createInstance},
	{"update", 5, (*simulation).updateInstance},
	{"delete", 2, deleting(metav1.DeletePropagationBackground)},
	{"re-create", 3, (*simulation).replaceInstance},
	{"delete in the foreground", 1, deleting(metav1.DeletePropagationForeground)},
	{"delete and orphan", 1, deleting(metav1.DeletePropagationOrphan)},
	{"remove the finalizer", 1, (*simulation).removeFinalizer},
	{"leave or match the selector", 2, (*simulation).toggleSelector},
	{"request", 4, (*simulation).makeRequest},
	{"edit a child", 1, (*simulation).editChild},
	{"delete a child", 2, (*simulation).deleteChild},
	{"strip a child's labels", 1, (*simulation).stripLabels},
	{"copy a child's labels", 1, (*simulation).copyLabels},
	{"take a child's name", 1, (*simulation).takeName},
	{"restore a child from a backup", 1, (*simulation).restoreChild},
	{"edit or delete what is used", 3, (*simulation).touchFixture},
	{"edit the Workflow", 4, (*simulation).editWorkflow},
	{"delete an attached Workflow", 1, (*simulation).deleteWorkflow},
	{"relabel a target", 2, (*simulation).relabelTarget},
	{"delete the namespace", 1, (*simulation).deleteNamespace},
}

func (s *simulation) user(site *site) model.Client {
	return model.Client{Cluster: site.Cluster, Actor: userActor, Manager: "kubectl"}
}

// create makes a given object. It reports false if the cluster refuses.
func (s *simulation) create(g *given, annotations map[string]any) bool {
	if s.hub.Find(g.key) != nil {
		return false
	}
	manifest := model.Clone(g.manifest)
	if fields := kube.MapAt(s.hub.Schema(g.key.Request().Kind), "properties", "spec", "properties"); fields != nil && s.suite.design != nil {
		// An edit of the Workflow may have renamed a field, and a server drops what its schema lacks.
		maps.DeleteFunc(kube.MapAt(manifest, "spec"), func(name string, _ any) bool { return fields[name] == nil })
	}
	for name, value := range annotations {
		model.Set(manifest, value, "metadata", "annotations", name)
	}
	object, err := s.user(s.hub).Insert(g.key, model.Clone(manifest))
	if err == nil {
		s.givenAs[object.UID] = g
	}
	return err == nil
}

// furnish creates whatever instances need and the cluster lacks.
func (s *simulation) furnish() (changed bool) {
	for _, g := range s.suite.fixtures {
		changed = s.create(g, nil) || changed
	}
	for _, remote := range s.sites[1:] {
		for _, g := range s.suite.fixtures {
			if g.key.Kind == "Namespace" && remote.Find(g.key) == nil {
				_, _ = s.user(remote).Insert(g.key, model.Clone(g.manifest)) // Nothing can refuse it.
			}
		}
	}
	return changed
}

func (s *simulation) present(givens []*given, random *rand.Rand) (*given, *model.Object) {
	g, ok := pick(random, where(givens, func(g *given) bool { return s.hub.Find(g.key) != nil }))
	if !ok {
		return nil, nil
	}
	return g, s.hub.Find(g.key)
}

func (s *simulation) createInstance(random *rand.Rand) bool {
	g, ok := pick(random, where(s.suite.instances, func(g *given) bool { return s.hub.Find(g.key) == nil }))
	if ok && random.IntN(4) > 0 {
		s.furnish()
	}
	return ok && s.create(g, nil)
}

func (s *simulation) updateInstance(random *rand.Rand) bool {
	g, object := s.present(s.suite.instances, random)
	return g != nil && s.update(g, object, random)
}

// update makes one edit and takes back any other, so that the object is always in a state that is known to work.
func (s *simulation) update(g *given, object *model.Object, random *rand.Rand) bool {
	chosen, ok := pick(random, g.edits)
	if !ok {
		return false
	}
	now, _ := chosen.path.Get(object.Tree)
	return s.user(s.hub).Edit(object, func(tree map[string]any) {
		for _, e := range g.edits {
			original, _ := e.path.Get(model.Clone(g.manifest))
			model.Set(tree, original, e.path...)
		}
		if !model.Equal(now, chosen.value) {
			model.Set(tree, chosen.value, chosen.path...)
		}
	}) == nil
}

func deleting(policy metav1.DeletionPropagation) func(*simulation, *rand.Rand) bool {
	return func(s *simulation, random *rand.Rand) bool {
		_, object := s.present(s.suite.instances, random)
		if object == nil || object.Terminating() {
			return false
		}
		if policy == metav1.DeletePropagationOrphan {
			s.noteOrphaning(object)
		}
		s.user(s.hub).Remove(object, policy)
		return true
	}
}

func (s *simulation) noteOrphaning(instance *model.Object) {
	for _, l := range s.checker.livesOf(instance) {
		l.orphaned = true
	}
	for _, w := range s.checker.works {
		w.orphaned = w.orphaned || w.life.instance.UID == instance.UID
	}
	for _, object := range s.hub.Objects() {
		if w := s.checker.works[object.UID]; w != nil && w.resource != "" && !w.life.unselected && object.OwnedBy(instance.UID) {
			w.spared = true
		}
	}
}

// replaceInstance is kubectl replace --force.
func (s *simulation) replaceInstance(random *rand.Rand) bool {
	g, object := s.present(s.suite.instances, random)
	if g == nil || object.Terminating() {
		return false
	}
	s.replacing = append(s.replacing, replacement{g, kube.MapAt(object.Tree, "metadata", "annotations")})
	s.user(s.hub).Remove(object, metav1.DeletePropagationBackground)
	return true
}

func (s *simulation) offerUsersWork() {
	for i, r := range s.replacing {
		if s.hub.Find(r.given.key) == nil {
			s.offer(briskWeight, func() {
				s.replacing = slices.Delete(s.replacing, i, i+1)
				s.create(r.given, r.annotations)
			})
		}
	}
}

func (s *simulation) removeFinalizer(random *rand.Rand) bool {
	_, object := s.present(s.suite.instances, random)
	ours := func(name string) bool { return strings.HasPrefix(name, "reckon.dev/teardown") }
	if object == nil || !slices.ContainsFunc(object.Finalizers, ours) {
		return false
	}
	if !object.Terminating() {
		object = s.user(s.hub).Remove(object, metav1.DeletePropagationBackground)
	}
	return s.user(s.hub).Edit(object, func(tree map[string]any) {
		model.Set(tree, slices.DeleteFunc(kube.ListAt(tree, "metadata", "finalizers"), func(name any) bool { return ours(kube.TextAt(name)) }), "metadata", "finalizers")
	}) == nil
}

func (s *simulation) toggleSelector(random *rand.Rand) bool {
	g, object := s.present(s.suite.instances, random)
	if g == nil {
		return false
	}
	revision, _ := pick(random, s.suite.managers(g))
	requirements, _ := revision.Selector.Requirements()
	if len(requirements) == 0 {
		return false
	}
	label := requirements[0].Key()
	original, had := labelsOf(g.manifest)[label]
	for _, l := range s.checker.livesOf(object) {
		l.unselected = l.unselected || had
	}
	return had && s.user(s.hub).Edit(object, func(tree map[string]any) {
		if manages(revision, object) {
			delete(kube.MapAt(tree, "metadata", "labels"), label)
		} else {
			model.Set(tree, original, "metadata", "labels", label)
		}
	}) == nil
}

func (s *simulation) touchFixture(random *rand.Rand) bool {
	g, object := s.present(slices.DeleteFunc(slices.Clone(s.suite.fixtures), func(g *given) bool { return g.key.Kind == "Namespace" }), random)
	switch {
	case g == nil || random.IntN(4) == 0:
		return s.furnish()
	case random.IntN(2) == 0 && s.update(g, object, random):
		return true
	case random.IntN(2) == 0:
		s.replacing = append(s.replacing, replacement{given: g})
	}
	s.user(s.hub).Remove(object, metav1.DeletePropagationBackground)
	return true
}

func (s *simulation) deleteNamespace(random *rand.Rand) bool {
	_, object := s.present(s.suite.instances, random)
	if object == nil || object.Namespace == "" || random.IntN(2) == 0 {
		return false
	}
	// That deletes its instances once more, and not with --cascade=orphan.
	for _, w := range s.checker.works {
		w.orphaned = w.orphaned && (w.life.key.Namespace != object.Namespace || s.checker.stored(w.life) == nil)
	}
	s.user(s.hub).Remove(s.hub.Find(model.Key{Kind: "Namespace", Name: object.Namespace}), metav1.DeletePropagationBackground)
	return true
}

// child picks one of the objects that Reckon has made.
func (s *simulation) child(random *rand.Rand) (*site, *model.Object, *work) {
	site, _ := pick(random, s.sites)
	object, ok := pick(random, where(site.Objects(), func(object *model.Object) bool { return s.checker.works[object.UID] != nil && !object.Terminating() }))
	if !ok {
		return nil, nil, nil
	}
	return site, object, s.checker.works[object.UID]
}

func (s *simulation) editChild(random *rand.Rand) bool {
	site, object, _ := s.child(random)
	if object == nil || object.Key.Kind == "Secret" || s.suite.defines(object.Key) {
		return false
	}
	var edits []edit
	for _, field := range []string{"data", "spec"} {
		edits = append(edits, editsOf([]string{field}, object.Tree[field], nil)...)
	}
	change, ok := pick(random, slices.DeleteFunc(edits, func(e edit) bool { return e.path[len(e.path)-1] == "suspend" || e.path[len(e.path)-1] == "clusterIP" }))
	return ok && s.user(site).Edit(object, func(tree map[string]any) { model.Set(tree, change.value, change.path...) }) == nil
}

func (s *simulation) deleteChild(random *rand.Rand) bool {
	site, object, _ := s.child(random)
	if object != nil {
		s.user(site).Remove(object, metav1.DeletePropagationBackground)
	}
	return object != nil
}

func (s *simulation) stripLabels(random *rand.Rand) bool {
	site, object, w := s.child(random)
	if object == nil {
		return false
	}
	entry := s.reader.state(w.life.instance).Objects.Get(refOf(site.name, object.Key))
	if entry == nil || entry.UID != object.UID {
		w.excused = "it lost its labels before its UID was recorded"
	}
	w.stripped = true
	return s.user(site).Edit(object, func(tree map[string]any) { delete(kube.MapAt(tree, "metadata"), "labels") }) == nil
}

func (s *simulation) addStranger(site *site, key model.Key, like *model.Object, metadata map[string]any) *model.Object {
	tree := model.Clone(like.Tree)
	tree["metadata"] = model.Clone(metadata)
	if key.Kind == "Job" {
		model.Set(tree, true, "spec", "suspend")
	}
	stranger, err := s.user(site).Insert(key, tree)
	if err == nil {
		s.strangers = append(s.strangers, stranger.UID)
		s.checker.noteStranger(site, stranger)
	}
	return stranger
}

func (s *simulation) copyLabels(random *rand.Rand) bool {
	site, object, _ := s.child(random)
	if object == nil || s.suite.defines(object.Key) {
		return false
	}
	key := object.Key
	key.Name = fmt.Sprintf("copy-%d", len(s.strangers))
	return s.addStranger(site, key, object, map[string]any{"labels": kube.ValueAt(object.Tree, "metadata", "labels")}) != nil
}

// copyable picks a child whose copy would do nothing by itself.
func (s *simulation) copyable(random *rand.Rand) (*site, *model.Object, *work) {
	site, object, w := s.child(random)
	if object == nil || len(object.Finalizers) > 0 || object.Key.Kind == "Namespace" || object.Key.Kind == "Job" || s.suite.defines(object.Key) {
		return nil, nil, nil
	}
	return site, object, w
}

func (s *simulation) takeName(random *rand.Rand) bool {
	site, object, _ := s.copyable(random)
	if object != nil {
		s.user(site).Remove(object, metav1.DeletePropagationBackground)
		s.addStranger(site, object.Key, object, map[string]any{})
	}
	return object != nil
}

// restoreChild brings a child back once it is gone, as a backup tool does: with a new UID, the old labels and no owner.
func (s *simulation) restoreChild(random *rand.Rand) bool {
	site, object, w := s.copyable(random)
	if object == nil {
		return false
	}
	if random.IntN(2) == 0 {
		s.user(site).Remove(object, metav1.DeletePropagationBackground)
	} else if instance := s.checker.object(w.life); instance != nil && !instance.Terminating() {
		s.user(s.hub).Remove(instance, metav1.DeletePropagationBackground)
	}
	s.after(random, func() {
		if restored := s.addStranger(site, object.Key, object, map[string]any{"labels": kube.ValueAt(object.Tree, "metadata", "labels")}); restored != nil {
			// With its stamp and no owner, it is just what an orphan is.
			s.copies[restored.UID], w.life.orphaned = w.life, true
		}
	})
	return true
}
