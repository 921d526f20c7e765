package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// noncePrefix starts a label, since an annotation would raise a Deployment's generation.
	// There is one for each workflow that has held the object, which tells a release where to look for users.
	noncePrefix  = "reckon.dev/hold"
	holdAttempts = 8
)

// ErrNotHoldable means that the object is gone, has been replaced, or is being deleted.
var ErrNotHoldable = errors.New("it takes no new users")

// HoldLabel is the label by which a workflow's instance says that it holds an
// object. Its value is the instance's own UID, so that a copy holds nothing.
func HoldLabel(heldUID, workflowName string) string {
	return events.HoldLabelPrefix + heldUID + holdSuffix(workflowName)
}

func holdSuffix(workflowName string) string { return "." + events.Digest(workflowName)[:8] }

// IsHoldLabel reports whether a label is one of a workflow's holds.
func IsHoldLabel(label, workflowName string) bool {
	return strings.HasPrefix(label, events.HoldLabelPrefix) && strings.HasSuffix(label, holdSuffix(workflowName))
}

func nonceLabel(workflowName string) string { return noncePrefix + holdSuffix(workflowName) }

// HeldFor reports whether an object bears what [Holds.Acquire] puts on it for a workflow's instances.
func HeldFor(object kube.Metadata, workflowName string) bool {
	return object.HasFinalizer(events.HoldFinalizer) && object.Labels[nonceLabel(workflowName)] != ""
}

// HoldMarks names the labels on a held object that are Reckon's. Unlike their values, these do not change with each new user.
func HoldMarks(object kube.Metadata) []string {
	if !object.HasFinalizer(events.HoldFinalizer) {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(object.Labels)), func(label string) bool { return !strings.HasPrefix(label, noncePrefix+".") })
}

// HeldUIDs lists what an object holds, by its labels.
func HeldUIDs(user kube.Metadata) []string {
	var uids []string
	for label, value := range user.Labels {
		if rest, ok := strings.CutPrefix(label, events.HoldLabelPrefix); ok && value == user.UID {
			uid, _, _ := strings.Cut(rest, ".")
			uids = append(uids, uid)
		}
	}
	slices.Sort(uids)
	return slices.Compact(uids)
}

// Holds puts the shared finalizer on objects and takes it off.
type Holds struct {
	Cluster kube.Cluster
	// Revision loads a stored revision.
	Revision func(ctx context.Context, hash string) (*workflow.Revision, error)
}

// Acquire holds an object for a user that has already written its label. The
// nonce changes the object's version, which defeats any release that listed the
// users before that label was there. Seen is the object as last known.
func (h Holds) Acquire(ctx context.Context, name kube.Name, seen kube.Metadata, workflowName, nonce string) error {
	uid := seen.UID
	var refusal error
	for range holdAttempts {
		if seen.UID != uid || seen.Terminating() {
			return ErrNotHoldable
		}
		object, err := h.Cluster.Patch(ctx, name, kube.Patch{Body: kube.Encode(acquisition(seen, nonceLabel(workflowName), nonce))})
		refusal = err
		if apierrors.IsInvalid(err) || apierrors.IsConflict(err) {
			object, err = h.Cluster.Get(ctx, name)
			if err == nil {
				seen = object.Metadata
				continue
			}
		}
		switch {
		case kube.Absent(err) || err == nil && object.Terminating():
			return ErrNotHoldable
		case apierrors.IsForbidden(err) || err == nil:
			return err
		}
		refusal = err
		break
	}
	// Only the reason is passed on, since the object may be a Secret and the refusal quote it.
	return fmt.Errorf("holding %s/%s: the API server answered %q", name.Kind.Kind, name.Name, apierrors.ReasonForError(refusal))
}

// acquisition is the patch that holds an object. Once the finalizer is there it needs no resource version, so many users do not conflict.
func acquisition(seen kube.Metadata, label, nonce string) []kube.Operation {
	operations := []kube.Operation{kube.Test("/metadata/uid", seen.UID)}
	if i := slices.Index(seen.Finalizers, events.HoldFinalizer); i >= 0 && seen.Labels != nil {
		return append(operations,
			kube.Test("/metadata/finalizers/"+strconv.Itoa(i), events.HoldFinalizer),
			kube.Set("/metadata/labels/"+strings.ReplaceAll(label, "/", "~1"), nonce))
	}
	labels := map[string]string{}
	maps.Copy(labels, seen.Labels)
	labels[label] = nonce
	finalizers := seen.Finalizers
	if !seen.HasFinalizer(events.HoldFinalizer) {
		finalizers = append(slices.Clone(finalizers), events.HoldFinalizer)
	}
	return append(operations,
		kube.Set("/metadata/resourceVersion", seen.ResourceVersion),
		kube.Set("/metadata/finalizers", finalizers),
		kube.Set("/metadata/labels", labels))
}

// Release takes the finalizer off an object that has no users. It writes under
// the version read before it listed them, so a user that comes meanwhile wins.
func (h Holds) Release(ctx context.Context, name kube.Name) error {
	for range holdAttempts {
		object, err := h.Cluster.Get(ctx, name)
		if kube.Absent(err) || err == nil && !object.HasFinalizer(events.HoldFinalizer) {
			return nil
		} else if err != nil {
			return err
		}
		if users, err := h.Users(ctx, name.Kind, object.Metadata); err != nil || len(users) > 0 {
			return err
		}
		labels := map[string]any{}
		for _, label := range HoldMarks(object.Metadata) {
			labels[label] = nil
		}
		body := kube.Encode(map[string]any{"metadata": map[string]any{
			"resourceVersion": object.ResourceVersion, "labels": labels,
			"finalizers": slices.DeleteFunc(object.Finalizers, func(name string) bool { return name == events.HoldFinalizer }),
		}})
		_, err = h.Cluster.Patch(ctx, name, kube.Patch{Merge: true, Body: body})
		switch {
		case err == nil || apierrors.IsNotFound(err):
			return nil
		case apierrors.IsForbidden(err):
			return err
		case !apierrors.IsConflict(err):
			return fmt.Errorf("the API server answered %q", apierrors.ReasonForError(err))
		}
	}
	return errors.New("it keeps changing")
}

// User is an instance that holds something.
type User struct {
	Ref events.Ref
	kube.Metadata
}

// Users asks the cluster who holds an object. It lists the Workflows too, since this worker may not have heard of the newest.
// Only the kinds that have held the object, or whose workflow now holds such objects, are listed.
func (h Holds) Users(ctx context.Context, heldKind kube.Kind, held kube.Metadata) ([]User, error) {
	workflows, err := h.Cluster.List(ctx, kube.Query{Kind: kubenames.WorkflowKind})
	if err != nil {
		return nil, err
	}
	var users []User
	for _, object := range workflows.Items {
		hash := RevisionOf(object)
		if hash == "" {
			continue
		}
		revision, err := h.Revision(ctx, hash)
		if err != nil {
			return nil, err
		}
		if held.Labels[nonceLabel(revision.Name)] == "" && !slices.ContainsFunc(revision.Needs().Held, func(kind kube.Kind) bool {
			return kind.Group == heldKind.Group && kind.Kind == heldKind.Kind
		}) {
			continue
		}
		kind := revision.Kind
		list, err := h.Cluster.List(ctx, kube.Query{Kind: kind, LabelSelector: HoldLabel(held.UID, revision.Name), MetadataOnly: true})
		if err != nil && !errors.Is(err, kube.ErrNoKind) {
			return nil, err
		}
		for _, item := range list.Items {
			if slices.Contains(HeldUIDs(item.Metadata), held.UID) {
				ref := events.Ref{Target: events.Local, Group: kind.Group, Kind: kind.Kind, Namespace: item.Namespace, Name: item.Name}
				users = append(users, User{ref, item.Metadata})
			}
		}
	}
	return users, nil
}
