package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/reckon-dev/reckon/internal/kube"
)

// takeOverFields makes Reckon the only manager of what it has just applied to an adopted object. Applying a value
// that is already there only shares the field, and a shared field would stay when the template drops it.
func (t *try) takeOverFields(ctx context.Context) error {
	var object struct {
		Metadata struct {
			ManagedFields []metav1.ManagedFieldsEntry `json:"managedFields"`
		} `json:"metadata"`
	}
	if err := json.Unmarshal(t.live.Raw, &object); err != nil {
		return err
	}
	entries, changed, err := unshared(object.Metadata.ManagedFields)
	if err != nil || !changed {
		return err
	}
	return t.patch(ctx, map[string]any{"managedFields": entries}, nil)
}

// unshared takes the fields of Reckon's applies out of the other entries.
func unshared(entries []metav1.ManagedFieldsEntry) (rest []metav1.ManagedFieldsEntry, changed bool, err error) {
	applier := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == kube.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
	})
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
