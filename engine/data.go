package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func isSecret(ref events.Ref) bool      { return ref.Group == "" && ref.Kind == "Secret" }
func isClaim(ref events.Ref) bool       { return ref.Group == "" && ref.Kind == "PersistentVolumeClaim" }
func isVolume(ref events.Ref) bool      { return ref.Group == "" && ref.Kind == "PersistentVolume" }
func isNamespace(ref events.Ref) bool   { return ref.Group == "" && ref.Kind == "Namespace" }
func isStatefulSet(ref events.Ref) bool { return ref.Group == "apps" && ref.Kind == "StatefulSet" }

// MayHoldData reports whether a resource's objects may hold data that its workflow does not call expendable.
func MayHoldData(resource *workflow.Resource) bool {
	if resource.Deletion == workflow.DeletionDelete {
		return false
	}
	holdsData := func(kind kube.Kind) bool {
		ref := events.Ref{Group: kind.Group, Kind: kind.Kind}
		return ref.HoldsData() || isStatefulSet(ref) && strings.Contains(resource.Template.FullSource(), "volumeClaimTemplates")
	}
	return resource.Deletion == workflow.DeletionConfirm || resource.Kinds == nil ||
		slices.ContainsFunc(resource.Kinds, holdsData) || resource.Template.GeneratesSecret()
}

// ofDataKind is true of an instance that holds data, even before it has been made and seen.
func (s *State) ofDataKind(ref events.Ref) bool {
	return len(s.DataKinds) > 0 && ref.Target == events.Local && slices.Contains(s.DataKinds, KindName(kube.Kind{Group: ref.Group, Kind: ref.Kind}))
}

// holdsData reports whether deleting the object would destroy data, its own or another object's.
func (e *Entry) holdsData() bool {
	switch {
	case e.Confirm || e.OwnsData || e.Object.HoldsData():
		return true
	case e.Applied == nil: // the history has lost what is in it
		return isSecret(e.Object) && e.UID != ""
	}
	return asksForData(e.Object, e.Applied)
}

// asksForData reports whether a manifest makes its object hold data: a Secret with a
// generated value, or a StatefulSet whose claims are deleted with it.
func asksForData(ref events.Ref, desired *events.Desired) bool {
	if isStatefulSet(ref) {
		spec := storageOf(desired, "whenDeleted").Spec
		return len(spec.ClaimTemplates) > 0 && spec.ClaimRetention.WhenDeleted == "Delete"
	}
	return len(generatedKeys(desired)) > 0
}

func generatedKeys(desired *events.Desired) (keys []string) {
	if desired == nil {
		return nil
	}
	for _, field := range desired.Secrets {
		if slices.ContainsFunc(field.Parts, func(part events.SecretPart) bool { return part.Random > 0 || part.Generated }) {
			keys = append(keys, field.Key)
		}
	}
	return keys
}

// storage is what a manifest says about where data is kept.
type storage struct {
	Spec struct {
		ClaimTemplates []struct {
			Metadata struct {
				Name string `json:"name"`
			} `json:"metadata"`
		} `json:"volumeClaimTemplates"`
		ClaimRetention struct {
			WhenDeleted string `json:"whenDeleted"`
			WhenScaled  string `json:"whenScaled"`
		} `json:"persistentVolumeClaimRetentionPolicy"`
		Replicas      *int64 `json:"replicas"`
		VolumeName    string `json:"volumeName"`
		ReclaimPolicy string `json:"persistentVolumeReclaimPolicy"`
		Names         struct {
			Kind string `json:"kind"`
		} `json:"names"`
	} `json:"spec"`
}

// storageOf decodes a manifest. To save time it gives the zero value unless the
// manifest mentions the field that the caller wants.
func storageOf(desired *events.Desired, field string) (fields storage) {
	if desired != nil && bytes.Contains(desired.Manifest, []byte(field)) {
		_ = json.Unmarshal(desired.Manifest, &fields) // a field of another type is the API server's to refuse
	}
	return fields
}

// ownersIn gives the UIDs of the owners that a manifest names. It reads only the metadata, since a CRD's schema can be very long.
func ownersIn(desired *events.Desired) (uids []string) {
	if desired == nil {
		return nil
	}
	metadata := kube.Object{Raw: desired.Manifest}.Member("metadata")
	if !bytes.Contains(metadata, []byte("ownerReferences")) {
		return nil
	}
	for _, owner := range kube.ListAt(decode(metadata), "ownerReferences") {
		uids = append(uids, kube.TextAt(owner, "uid"))
	}
	return uids
}

// contents names the parts of an object that each stand for data: a Secret's generated values, and a StatefulSet's claims.
func contents(ref events.Ref, desired *events.Desired) (parts []string) {
	for _, key := range generatedKeys(desired) {
		parts = append(parts, "generated value "+key)
	}
	if isStatefulSet(ref) {
		for _, template := range storageOf(desired, "volumeClaimTemplates").Spec.ClaimTemplates {
			parts = append(parts, "claim template "+template.Metadata.Name)
		}
	}
	return parts
}

// takenAlongBy lists the other objects of the inventory whose deletion would take this one along.
func (s *State) takenAlongBy(entry *Entry) (refs []events.Ref) {
	object := entry.Object
	if object.Namespace != "" {
		refs = append(refs, events.Ref{Target: object.Target, Kind: "Namespace", Name: object.Namespace})
	}
	if isClaim(object) {
		refs = append(refs, events.Ref{Target: object.Target, Kind: "PersistentVolume", Name: storageOf(entry.Applied, "volumeName").Spec.VolumeName})
	}
	owners := ownersIn(entry.Applied)
	reclaimed := isVolume(object) && storageOf(entry.Applied, "persistentVolumeReclaimPolicy").Spec.ReclaimPolicy == "Delete"
	if owners != nil || reclaimed {
		for other := range s.Objects.in(object.Target) {
			if slices.Contains(owners, other.UID) {
				refs = append(refs, other.Object)
			}
			if reclaimed && isClaim(other.Object) && storageOf(other.Applied, "volumeName").Spec.VolumeName == object.Name {
				refs = append(refs, other.Object)
			}
		}
	}
	return slices.DeleteFunc(append(refs, s.definitionsOf(object)...), func(ref events.Ref) bool { return s.Objects.Get(ref) == nil })
}

// definitionsOf lists the inventory's CRDs that may define an object's kind.
func (s *State) definitionsOf(object events.Ref) (refs []events.Ref) {
	const group = "apiextensions.k8s.io"
	for crd := range s.Objects.from(events.Ref{Target: object.Target, Group: group}) {
		if crd.Object.Group != group {
			break
		}
		_, defined, _ := strings.Cut(crd.Object.Name, ".")
		if defined == object.Group && cmp.Or(storageOf(crd.Applied, "names").Spec.Names.Kind, object.Kind) == object.Kind {
			refs = append(refs, crd.Object)
		}
	}
	return refs
}
