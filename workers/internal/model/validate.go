package model

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	longestName  = 253
	longestLabel = 63
)

func validate(key Key, tree map[string]any) error {
	metadata := field.NewPath("metadata")
	longest := longestName
	if kind := key.groupKind(); kind == jobKind || kind == serviceKind || kind == namespaceKind {
		longest = longestLabel
	}
	if key.Name == "" || len(key.Name) > longest {
		return invalid(key, field.Invalid(metadata.Child("name"), key.Name, "is empty or too long"))
	}
	for _, value := range kube.MapAt(tree, "metadata", "labels") {
		if text, ok := value.(string); !ok || len(text) > longestLabel {
			return invalid(key, field.Invalid(metadata.Child("labels"), "", "each must be a string of at most 63 characters"))
		}
	}
	controllers := 0
	for _, owner := range kube.ListAt(tree, "metadata", "ownerReferences") {
		if kube.ValueAt(owner, "controller") == true {
			controllers++
		}
	}
	if controllers > 1 {
		return invalid(key, field.Invalid(metadata.Child("ownerReferences"), "", "only one can be the controller"))
	}
	for name, value := range kube.MapAt(tree, "spec", "selector", "matchLabels") {
		if key.groupKind().replicated() && kube.ValueAt(tree, "spec", "template", "metadata", "labels", name) != value {
			return invalid(key, field.Invalid(field.NewPath("spec", "template", "metadata", "labels"), "", "the selector does not match them"))
		}
	}
	if key.groupKind() == configMapKind {
		for _, value := range kube.MapAt(tree, "data") {
			if _, ok := value.(string); !ok {
				return invalid(key, field.Invalid(field.NewPath("data"), "", "each value must be a string"))
			}
		}
	}
	return nil
}

func validateChange(old *Object, tree map[string]any) error {
	for _, finalizer := range kube.ListAt(tree, "metadata", "finalizers") {
		if old.Terminating() && !old.HasFinalizer(kube.TextAt(finalizer)) {
			return invalid(old.Key, field.Forbidden(field.NewPath("metadata", "finalizers"), "none can be added to an object that is being deleted"))
		}
	}
	for _, path := range immutableFields(old) {
		if !Equal(kube.ValueAt(old.Tree, path...), kube.ValueAt(tree, path...)) {
			return invalid(old.Key, field.Forbidden(field.NewPath(path[0], path[1:]...), "field is immutable"))
		}
	}
	return nil
}

func invalid(key Key, problem *field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Group: key.Group, Kind: key.Kind}, key.Name, field.ErrorList{problem})
}
