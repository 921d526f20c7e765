package kube

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// WithheldMessage stands for what a container said, in a redacted Pod that can read Secrets.
const WithheldMessage = "(withheld, as it may quote a Secret)"

// SecretUse is a Secret in its namespace that a pod can read.
type SecretUse struct {
	Name string
	// Keys is empty if the pod is given all.
	Keys     []string
	Optional bool
}

// SecretsOf lists what a pod is given in variables and volumes.
func SecretsOf(spec *corev1.PodSpec) []SecretUse {
	var uses []SecretUse
	add := func(name string, optional *bool, items ...corev1.KeyToPath) {
		use := SecretUse{Name: name, Optional: optional != nil && *optional}
		for _, item := range items {
			use.Keys = append(use.Keys, item.Key)
		}
		uses = append(uses, use)
	}
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	for _, ephemeral := range spec.EphemeralContainers {
		containers = append(containers, corev1.Container(ephemeral.EphemeralContainerCommon))
	}
	for _, container := range containers {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				add(from.SecretKeyRef.Name, from.SecretKeyRef.Optional, corev1.KeyToPath{Key: from.SecretKeyRef.Key})
			}
		}
		for _, source := range container.EnvFrom {
			if from := source.SecretRef; from != nil {
				add(from.Name, from.Optional)
			}
		}
	}
	for _, volume := range spec.Volumes {
		if from := volume.Secret; from != nil {
			add(from.SecretName, from.Optional, from.Items...)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if from := source.Secret; from != nil {
				add(from.Name, from.Optional, from.Items...)
			}
		}
	}
	return uses
}

// redactPod withholds what a pod's containers said, if it can read Secrets.
func redactPod(object Object) (Object, error) {
	var pod struct {
		Spec corev1.PodSpec `json:"spec"`
	}
	if err := Unmarshal(object.Raw, &pod); err != nil {
		return Object{}, fmt.Errorf("the Pod %s/%s cannot be read", object.Namespace, object.Name)
	}
	if len(SecretsOf(&pod.Spec)) == 0 {
		return object, nil
	}
	fields, err := object.Fields()
	if err != nil {
		return Object{}, err
	}
	for _, list := range []string{"initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"} {
		withholdMessages(ValueAt(fields, "status", list))
	}
	raw := Encode(fields)
	return Parse(raw)
}

func withholdMessages(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			withholdMessages(item)
		}
	case map[string]any:
		for _, field := range value {
			withholdMessages(field)
		}
		if value["message"] != nil {
			value["message"] = WithheldMessage
		}
	}
}
