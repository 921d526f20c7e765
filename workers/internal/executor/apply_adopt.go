package executor

import (
	"bytes"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// distrustUndoneAdoption keeps the command's UID from proving that an adopted object is the incarnation's, if the object bears
// no sign of that and the instance has gone. That is how a restore of etcd leaves an object which was adopted after the backup.
func (t *try) distrustUndoneAdoption(ctx context.Context) error {
	instance := t.order.Instance
	if !t.command.Adopted || t.command.Object.Target != events.Local || !t.live.Exists() || t.live.UID != t.command.UID {
		return nil
	}
	if _, stamped := t.liveStamp(); stamped || t.live.OwnedBy(instance.UID) {
		return nil
	}
	isGone, err := t.instanceIsGone(ctx)
	if isGone {
		t.command.UID = ""
	}
	return err
}

func (t *try) instanceIsGone(ctx context.Context) (bool, error) {
	instance := t.order.Instance
	owner, err := t.Cluster.Get(ctx, kubenames.Of(instance.Ref, instance.Version))
	if err != nil && !kube.Absent(err) {
		return false, &requestError{verb: "get the owner of", err: err}
	}
	return owner.UID != instance.UID, nil
}

// takeOverFields makes Reckon the only manager of what it has just applied to an adopted object. Applying a value
// that is already there only shares the field, and a shared field would stay when the template drops it.
func (t *try) takeOverFields(ctx context.Context) error {
	entries, err := managedFieldsOf(t.live)
	if err != nil {
		return err
	}
	entries, changed, err := unshared(entries)
	if err != nil || !changed {
		return err
	}
	return t.patch(ctx, map[string]any{"managedFields": entries}, nil)
}

// unshared takes the fields of Reckon's applies out of the other entries.
func unshared(entries []metav1.ManagedFieldsEntry) (rest []metav1.ManagedFieldsEntry, changed bool, err error) {
	applier := slices.IndexFunc(entries, isOurApplyEntry)
	if applier < 0 {
		return entries, false, nil
	}
	ours, err := fieldsOf(entries[applier])
	if err != nil {
		return nil, false, err
	}
	for i, entry := range entries {
		theirs, err := fieldsOf(entry)
		if err != nil {
			return nil, false, err
		}
		if left := theirs.Difference(ours); i != applier && !left.Equals(theirs) {
			changed = true
			if left.Empty() {
				continue
			}
			raw, err := left.ToJSON()
			if err != nil {
				return nil, false, err
			}
			entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
		}
		rest = append(rest, entry)
	}
	return rest, changed, nil
}

func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	return fields, fields.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes()))
}

func managedFieldsOf(object kube.Object) ([]metav1.ManagedFieldsEntry, error) {
	var metadata metav1.ObjectMeta
	err := kube.Unmarshal(object.Member("metadata"), &metadata)
	return metadata.ManagedFields, err
}

func isOurApplyEntry(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == kube.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}
