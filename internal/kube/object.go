package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Object is a Kubernetes object as JSON, with its metadata parsed. The zero value is no object.
type Object struct {
	Raw []byte
	Metadata
}

// Metadata is the part of an object's metadata that Reckon acts on.
type Metadata struct {
	Namespace         string                  `json:"namespace,omitempty"`
	Name              string                  `json:"name,omitempty"`
	UID               string                  `json:"uid,omitempty"`
	ResourceVersion   string                  `json:"resourceVersion,omitempty"`
	Generation        int64                   `json:"generation,omitempty"`
	CreationTimestamp metav1.Time             `json:"creationTimestamp,omitzero"`
	DeletionTimestamp *metav1.Time            `json:"deletionTimestamp,omitempty"`
	Labels            map[string]string       `json:"labels,omitempty"`
	Annotations       map[string]string       `json:"annotations,omitempty"`
	Finalizers        []string                `json:"finalizers,omitempty"`
	OwnerReferences   []metav1.OwnerReference `json:"ownerReferences,omitempty"`
}

// Parse keeps an object's bytes, and reads them as far as the end of its metadata.
func Parse(raw []byte) (Object, error) {
	r := readJSON(raw)
	defer r.release()
	object := Object{Raw: raw}
	err := r.members(func(name []byte) (bool, error) {
		if string(name) == "metadata" {
			return false, jsonv2.UnmarshalDecode(&r.Decoder, &object.Metadata)
		}
		_, err := r.ReadValue()
		return true, err
	})
	if err != nil {
		return Object{}, fmt.Errorf("reading an object: %w", err)
	}
	return object, nil
}

// Exists is false for the zero Object.
func (o Object) Exists() bool { return o.Raw != nil }

// Fields decodes the whole object. Whole numbers are int64, so none loses digits.
func (o Object) Fields() (map[string]any, error) {
	tree, err := Decode(o.Raw)
	fields, ok := tree.(map[string]any)
	if !ok && tree != nil {
		return nil, errNotAnObject
	}
	return fields, err
}

// Version is the resource version as a number, comparable within one kind.
func (m Metadata) Version() uint64 {
	version, _ := strconv.ParseUint(m.ResourceVersion, 10, 64)
	return version
}

// Terminating reports whether the object has been asked to go.
func (m Metadata) Terminating() bool { return m.DeletionTimestamp != nil }

// HasFinalizer reports whether the object carries a finalizer.
func (m Metadata) HasFinalizer(name string) bool { return slices.Contains(m.Finalizers, name) }

// OwnedBy reports whether the object has an owner reference to a UID.
func (m Metadata) OwnedBy(uid string) bool {
	return slices.ContainsFunc(m.OwnerReferences, func(owner metav1.OwnerReference) bool { return string(owner.UID) == uid })
}

// SecretData decodes a Secret's values, and gives nil if they cannot be read.
func SecretData(secret Object) map[string][]byte {
	var fields struct {
		Data map[string][]byte `json:"data"`
	}
	if json.Unmarshal(secret.Raw, &fields) != nil {
		return nil
	}
	return fields.Data
}
