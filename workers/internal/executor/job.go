package executor

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/scrub"
	"github.com/reckon-dev/reckon/internal/kube"
)

// guardJob makes sure that no apply runs a Job or lets it vanish: a new one is
// suspended and has the finalizer, and an existing one stays as it is in both.
func guardJob(manifest map[string]any, live kube.Object) error {
	existing, err := live.Fields()
	if live.Exists() && err != nil {
		return err
	}
	spec := ensureMap(manifest, "spec")
	spec["suspend"] = !live.Exists() || kube.ValueAt(existing, "spec", "suspend") == true
	runOnce(spec, kube.MapAt(existing, "spec"))
	keepLogTails(kube.MapAt(spec, "template", "spec"), kube.MapAt(existing, "spec", "template", "spec"))
	delete(spec, "ttlSecondsAfterFinished")
	if !live.Exists() || live.HasFinalizer(events.JobFinalizer) {
		metadata := ensureMap(manifest, "metadata")
		if finalizers := kube.ListAt(metadata, "finalizers"); !slices.Contains(finalizers, any(events.JobFinalizer)) {
			metadata["finalizers"] = append(finalizers, events.JobFinalizer)
		}
	}
	return nil
}

// runOnce fills in what makes a Job that fails stay failed. One that exists keeps what it was made with.
func runOnce(spec, existing map[string]any) {
	if spec["backoffLimit"] == nil && spec["backoffLimitPerIndex"] == nil {
		spec["backoffLimit"], _ = numberAt(existing, "backoffLimit")
	}
	if pod := kube.MapAt(spec, "template", "spec"); pod != nil && pod["restartPolicy"] == nil {
		pod["restartPolicy"] = cmp.Or(kube.TextAt(existing, "template", "spec", "restartPolicy"), "Never")
	}
}

// keepLogTails has a node put the end of a failed container's log in its pod's status.
// A Job's template is immutable, so one that exists keeps what it was made with.
func keepLogTails(pod, existing map[string]any) {
	const field, policy = "terminationMessagePolicy", "FallbackToLogsOnError"
	for _, list := range []string{"initContainers", "containers"} {
		for _, item := range kube.ListAt(pod, list) {
			container := kube.MapAt(item)
			madeWith := slices.ContainsFunc(kube.ListAt(existing, list), func(made any) bool {
				return kube.TextAt(made, "name") == kube.TextAt(container, "name") && kube.TextAt(made, field) == policy
			})
			if container != nil && container[field] == nil && (existing == nil || madeWith) {
				container[field] = policy
			}
		}
	}
}

func (t *try) start(ctx context.Context) (Report, error) {
	switch relation := t.checkStamp(); {
	case relation == absent, relation == foreign, t.live.UID != t.command.UID:
		return t.finishWithoutWrite(failed(events.ReasonJobFailed, "%s was deleted before it was known to have started", t.command.Object))
	case relation == stale:
		return t.finishWithoutWrite(t.stale())
	case relation == alreadyDone:
		return t.finishWithoutWrite(t.done(events.Configured))
	case t.live.Terminating():
		return t.finishWithoutWrite(failed(events.ReasonJobFailed, "%s was deleted before it started", t.command.Object))
	}
	metadata := map[string]any{"labels": t.stamp().Labels()}
	if secrets, err := t.optionalSecrets(ctx); err != nil {
		return Report{}, err
	} else if len(secrets) > 0 {
		metadata["annotations"] = map[string]any{scrub.AnnotationOptionalSecrets: string(kube.Encode(secrets))}
	}
	if err := t.patch(ctx, metadata, map[string]any{"suspend": false}); err != nil {
		return Report{}, err
	}
	return t.finishWithoutWrite(t.done(events.Configured))
}

// optionalSecrets gives the UIDs of those that the Job in view names, and that exist.
func (t *try) optionalSecrets(ctx context.Context) (map[string]string, error) {
	var spec struct {
		Template corev1.PodTemplateSpec `json:"template"`
	}
	if bytes.Contains(t.live.Raw, []byte(`"optional"`)) { // which few Jobs have
		_ = kube.Unmarshal(t.live.Member("spec"), &spec) // the API server accepted it
	}
	uids := map[string]string{}
	for _, use := range kube.SecretsOf(&spec.Template.Spec) {
		if !use.Optional || uids[use.Name] != "" {
			continue
		}
		secret, err := t.cluster.Get(ctx, kube.Name{Kind: secretsV1, Namespace: t.name.Namespace, Name: use.Name})
		if err == nil {
			uids[use.Name] = secret.UID
		} else if isTransient(err) {
			return nil, &requestError{verb: "get a Secret of", err: err}
		}
	}
	return uids, nil
}

func (t *try) release(ctx context.Context) (Report, error) {
	switch relation := t.checkStamp(); {
	case relation == absent, relation == foreign, t.live.UID != t.command.UID:
		return t.finishWithoutWrite(t.gone())
	case relation == stale:
		return t.finishWithoutWrite(t.stale())
	case relation == alreadyDone:
		return t.finishWithoutWrite(t.done(events.Configured))
	}
	if err := t.patch(ctx, map[string]any{"labels": t.stamp().Labels(), "finalizers": t.otherFinalizers()}, nil); err != nil {
		return Report{}, err
	}
	if !t.live.Exists() {
		return t.gone(), nil
	}
	return t.finishWithoutWrite(t.done(events.Configured))
}

func (t *try) dropJobFinalizer(ctx context.Context) error {
	if !t.live.HasFinalizer(events.JobFinalizer) {
		return nil
	}
	return t.patch(ctx, map[string]any{"finalizers": t.otherFinalizers()}, nil)
}

func (t *try) otherFinalizers() []string {
	return slices.DeleteFunc(slices.Clone(t.live.Finalizers), func(name string) bool { return name == events.JobFinalizer })
}
