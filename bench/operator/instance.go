package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "operator.bench.reckon.dev", Version: "v1"}

// Instance is a Trio or an App, which have the same fields.
type Instance struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Value string `json:"value"`
	} `json:"spec"`
	Status instanceStatus `json:"status,omitzero"`
}

type instanceStatus struct {
	ObservedGeneration int64       `json:"observedGeneration"`
	Conditions         []condition `json:"conditions"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// DeepCopyObject implements [runtime.Object].
func (i *Instance) DeepCopyObject() runtime.Object {
	clone := *i
	i.DeepCopyInto(&clone.ObjectMeta)
	clone.Status.Conditions = slices.Clone(i.Status.Conditions)
	return &clone
}

// InstanceList is a list of [Instance].
type InstanceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Instance `json:"items"`
}

// DeepCopyObject implements [runtime.Object].
func (l *InstanceList) DeepCopyObject() runtime.Object {
	clone := &InstanceList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		clone.Items = append(clone.Items, *l.Items[i].DeepCopyObject().(*Instance))
	}
	return clone
}
