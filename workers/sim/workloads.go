package sim

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// messageAnnotation gives a pod's termination message on the local cluster's stand-in node, and so here.
const messageAnnotation = "standin.reckon.dev/message"

// workloads is how what runs in the clusters is turning out.
type workloads struct {
	// failing has the UIDs of the Jobs that fail and of the rollouts that are stuck.
	failing map[string]bool
	// failNext is how many of the next workloads to start will join them.
	failNext int
	judged   map[string]bool
	// answered says of each call that a handler has answered whether it succeeded, by the id of its command.
	answered map[string]bool
	// sharedExecs is set in a scenario, where no command's outcome is lost: every process knows of every command that has started.
	sharedExecs map[string]kube.ExecState
	guesses     map[generation]map[string]any
	// assumed says what was made up on the way, by what it is about.
	assumed map[string]string
}

type generation struct {
	uid    string
	number int64
}

func newWorkloads() workloads {
	return workloads{
		failing: map[string]bool{}, judged: map[string]bool{}, answered: map[string]bool{},
		guesses: map[generation]map[string]any{}, assumed: map[string]string{},
	}
}

type siteWorkloads struct {
	*simulation
	site *site
}

func (w siteWorkloads) Fails(object *model.Object) bool {
	if hasBrokenImage(object) {
		return true
	}
	if w.failNext > 0 && !w.judged[object.UID] {
		w.failNext--
		w.failing[object.UID] = true
		w.strike(faultWorkload, "%s fails", w.site.describe(object.Key))
	}
	w.judged[object.UID] = object.Key.Kind == "Job"
	return w.failing[object.UID]
}

// killPods makes a workload that was ready crash, until faults stop.
func (s *simulation) killPods(random *rand.Rand) bool {
	site, _ := pick(random, s.sites)
	object, ok := pick(random, slices.DeleteFunc(slices.Clone(site.Objects()), func(object *model.Object) bool {
		return s.checker.works[object.UID] == nil || kube.ValueAt(object.Tree, "status", "readyReplicas") == nil || object.Key.Group != "apps"
	}))
	if !ok {
		return false
	}
	s.failing[object.UID] = true
	s.strike(faultPodsDie, "the pods of %s die", site.describe(object.Key))
	model.Client{Cluster: site.Cluster, Actor: model.WorkloadController}.SetStatus(object, map[string]any{"observedGeneration": object.Generation})
	return true
}

func (w siteWorkloads) CannotStart(job *model.Object) bool { return hasBrokenImage(job) }

// lastWords are those of a program that prints its environment as it fails.
func (w siteWorkloads) lastWords(job *model.Object) string {
	words := "it went wrong"
	for _, container := range kube.ListAt(job.Tree, "spec", "template", "spec", "containers") {
		for _, variable := range kube.ListAt(container, "env") {
			from := kube.MapAt(variable, "valueFrom", "secretKeyRef")
			if secret := w.site.Find(model.Key{Kind: "Secret", Namespace: job.Namespace, Name: kube.TextAt(from, "name")}); secret != nil {
				words += " " + kube.TextAt(variable, "name") + "=" + decoded(kube.TextAt(secret.Tree, "data", kube.TextAt(from, "key")))
			}
		}
	}
	return words
}

func (w siteWorkloads) Output(job *model.Object) string {
	if w.failing[job.UID] {
		return w.lastWords(job)
	}
	if message := kube.TextAt(job.Tree, "spec", "template", "metadata", "annotations", messageAnnotation); message != "" {
		return message
	}
	if made := w.checker.works[job.UID]; made != nil {
		return w.outputOf(made.step)
	}
	return ""
}

// outputOf gives the JSON that a plan/step puts out, or nothing if no expression reads it.
func (s *simulation) outputOf(step string) string {
	plan, name := splitStep(step)
	switch output := outputAmong(kube.MapAt(s.suite.outputs, plan), name).(type) {
	case nil:
		return ""
	case guessed:
		s.assumed[step] = "the step " + step + " puts out " + compact(output.value)
		return compact(output.value)
	default:
		return compact(output)
	}
}

// outputAmong finds a step's output among its plan's. That of a step of a group may be given for its item, for all items, or within the group's.
func outputAmong(outputs map[string]any, name string) any {
	for _, key := range []string{name, workflow.DeclaredName(name)} {
		if output := outputs[key]; output != nil {
			return output
		}
	}
	group, _, short := workflow.SplitStepName(name)
	if whole, isGuessed := outputs[group].(guessed); isGuessed && kube.ValueAt(whole.value, short) != nil {
		return guessed{kube.ValueAt(whole.value, short)}
	}
	return kube.ValueAt(outputs, group, short)
}

func (w siteWorkloads) Status(object *model.Object) map[string]any {
	kind := object.Key.Kind
	if status := w.suite.statuses[[2]string{object.Key.Group, kind}]; status != nil {
		if w.suite.reportsReady(object.Key) && object.Tree["status"] == nil && w.Fails(object) {
			return nil // Its controller is slow.
		}
		if _, counts := status["observedGeneration"]; counts {
			status = maps.Clone(status)
			status["observedGeneration"] = object.Generation
		}
		return status
	}
	made := w.checker.works[object.UID]
	if made == nil {
		// The server drops the status of a new object, so a controller has to give it the one in the files.
		if g := w.givenAs[object.UID]; g != nil && !w.suite.defines(object.Key) {
			return kube.MapAt(g.manifest, "status")
		}
		return nil
	}
	id := generation{object.UID, object.Generation}
	status, known := w.guesses[id]
	if resource := made.life.revision.Resource(made.resource); !known && resource != nil && !w.suite.defines(object.Key) {
		var variables map[string]any
		if instance := w.checker.object(made.life); instance != nil && !model.BuiltIn(object.Key.Group) {
			variables = w.checker.scopeOf(made.life, instance)
		}
		status = guessStatus(made.life.revision, resource, object, with(nil, variables))
		// A chart's CRDs are known only to the cluster that it has applied them to.
		declared := w.suite.declaresConditions(object.Key) || hasConditions(w.site.Schema(object.Key.Request().Kind))
		if declared && status["conditions"] == nil && resource.ReadyWhen == nil {
			status = maps.Collect(maps.All(status))
			status["conditions"] = trueConditions(nil)
		}
		w.guesses[id] = status
		w.noteStatus(object.Key, status)
	}
	return status
}

func (s *simulation) noteStatus(key model.Key, status map[string]any) {
	name := strings.TrimSuffix(key.Kind+"."+key.Group, ".")
	switch {
	case s.assumed[name] != "":
	case status != nil:
		s.assumed[name] = "each " + name + " gets the status " + compact(status)
	case !model.BuiltIn(key.Group):
		s.assumed[name] = "each " + name + " gets no status, and is ready once it exists"
	case slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Pod"}, key.Kind):
		s.assumed[name] = "each " + key.Kind + " becomes ready"
	case key.Kind == "PersistentVolumeClaim":
		s.assumed[name] = "each PersistentVolumeClaim is bound"
	}
}

func (s *Suite) declaresConditions(key model.Key) bool {
	return hasConditions(s.kinds.Schema(key.Request().Kind))
}

func hasConditions(schema map[string]any) bool {
	return kube.MapAt(schema, "properties", "status", "properties", "conditions") != nil
}

// defines reports whether an object's status is Reckon's to write.
func (s *Suite) defines(key model.Key) bool {
	return slices.ContainsFunc(s.revisions, func(revision *workflow.Revision) bool {
		return !revision.Attached && revision.Kind.Kind == key.Kind && revision.Kind.Group == key.Group
	})
}
