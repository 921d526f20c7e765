package workers

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// updateOwnerReferences names the instance in the API version that it has moved to. The garbage
// collector cannot follow a reference in a version that is no longer served, so the old one could not be retired otherwise.
func (l *look) updateOwnerReferences(ctx context.Context) error {
	state, revision, version := l.inc.state, l.revision(), l.instanceName().Version
	isAtRest := state.Active() == nil && len(state.Pending) == 0 && state.Deletion == nil && !state.Suspended
	if revision == nil || revision.Kind.Version != version || !isAtRest {
		return nil
	}
	if known := l.inc.ownersVersion; known == version || known == "" && state.Instance.Version == version {
		return nil
	}
	if err := l.verifyHead(ctx); err != nil {
		return err
	}
	var errs error
	for entry := range state.Objects.All() {
		if entry.Object.Target != events.Local || entry.UID == "" || entry.Gone {
			continue
		}
		name, cluster := kubenames.Of(entry.Object, entry.Version), l.config.Cluster.As(entry.As)
		errs = errors.Join(errs, l.updateOwnerReference(ctx, cluster, name, parse(l.cachedCopy(events.RoleChild, entry.Object))))
	}
	if state.HasDependent {
		errs = errors.Join(errs, l.updateOwnerReference(ctx, l.config.Cluster, l.dependentName(), kube.Object{}))
	}
	if needsCheckpointConfigMap(revision) {
		errs = errors.Join(errs, l.updateOwnerReference(ctx, l.config.Cluster, l.configMapName(""), kube.Object{}))
		l.inc.checkpointConfigMap = nil // its resource version may have changed
	}
	if errs == nil {
		l.inc.ownersVersion = version
	}
	return errs
}

// updateOwnerReference reads the object if it is given the zero one.
func (l *look) updateOwnerReference(ctx context.Context, cluster kube.Cluster, name kube.Name, object kube.Object) (err error) {
	if !object.Exists() {
		object, err = cluster.Get(ctx, name)
	}
	wanted := l.instanceName().APIVersion()
	for i, owner := range object.OwnerReferences {
		if at := "/metadata/ownerReferences/" + strconv.Itoa(i); string(owner.UID) == l.instance().UID && owner.APIVersion != wanted {
			body := kube.Encode([]kube.Operation{kube.Test(at+"/uid", string(owner.UID)), kube.Set(at+"/apiVersion", wanted)})
			_, err = cluster.Patch(ctx, name, kube.Patch{Body: body})
		}
	}
	if err == nil || kube.Absent(err) {
		return nil
	}
	// Only the code is passed on, since the object may be a Secret and the refusal quote it.
	return fmt.Errorf("updating the owner reference of %s/%s: the API server answered %d", name.Kind.Kind, name.Name, kube.AnswerCode(err))
}
