package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

func (c Checker) dataRules(n document.Node, zero any) {
	switch zero.(type) {
	case corev1.ConfigMap:
		c.keys(n.Get("data"), validation.IsConfigMapKey)
		c.keys(n.Get("binaryData"), validation.IsConfigMapKey)
	case corev1.Secret:
		c.secret(n)
	case corev1.PersistentVolumeClaim:
		c.require(n, "spec")
	case corev1.PersistentVolumeClaimSpec:
		c.require(n, "accessModes", "resources")
		c.require(n.Get("resources"), "requests")
		c.require(n.Get("resources").Get("requests"), "storage")
		c.optionalName(n.Get("storageClassName"), validation.IsDNS1123Subdomain)
	}
}

var keysOfSecretType = map[corev1.SecretType][]string{
	corev1.SecretTypeTLS:              {corev1.TLSCertKey, corev1.TLSPrivateKeyKey},
	corev1.SecretTypeDockerConfigJson: {corev1.DockerConfigJsonKey},
	corev1.SecretTypeSSHAuth:          {corev1.SSHAuthPrivateKey},
}

func (c Checker) secret(n document.Node) {
	encoded, plain := n.Get("data"), n.Get("stringData")
	c.keys(encoded, validation.IsConfigMapKey)
	c.keys(plain, validation.IsConfigMapKey)
	if c.Partial || !c.isKnownObject(encoded) || !c.isKnownObject(plain) {
		return
	}
	for _, key := range keysOfSecretType[corev1.SecretType(n.Get("type").Text())] {
		if !slices.Contains(slices.Concat(encoded.Keys(), plain.Keys()), key) {
			c.Errorf(n.Get("type"), "a Secret of this type needs the key %s", key)
		}
	}
}
