package helm

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reckon-dev/reckon/internal/kube"
)

// maxLookups bounds the requests that one render makes of a cluster.
const maxLookups = 200

// lookups asks once for each name, so that all the passes of a render see one cluster.
type lookups struct {
	ask   func(kube.Name) ([]byte, error)
	found map[kube.Name][]byte
	// secrets are the values of the Secrets that were found.
	secrets []string
	// plain are the texts of the values, which are no secret for being in a Secret too.
	plain map[string]bool
	// failed is set once the parent has failed one, whose error it will return.
	failed bool
}

// function is the templates' lookup, in which the hidden values are replaced.
func (l *lookups) function(hidden []string, prefix string) func(apiVersion, kind, namespace, name string) (map[string]any, error) {
	return func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		version, err := schema.ParseGroupVersion(apiVersion)
		if err != nil {
			return nil, err
		}
		wanted := kube.Name{Kind: kube.Kind{Group: version.Group, Version: version.Version, Kind: kind}, Namespace: namespace, Name: name}
		raw, known := l.found[wanted]
		if !known && len(hidden) == 0 {
			raw, err = l.fetch(wanted)
		}
		if err != nil || raw == nil {
			return map[string]any{}, err
		}
		object, err := kube.Object{Raw: raw}.Fields()
		if err != nil || !wanted.IsSecret() {
			return object, err
		}
		for _, secret := range append([]any{object}, kube.ListAt(object, "items")...) {
			l.noteSecret(secret, hidden, prefix)
		}
		return object, nil
	}
}

func (l *lookups) fetch(name kube.Name) ([]byte, error) {
	if len(l.found) == maxLookups {
		return nil, fmt.Errorf("the chart looks up more than the limit of %d names", maxLookups)
	}
	raw, err := l.ask(name)
	if err != nil {
		l.failed = true
		return nil, err
	}
	if l.found == nil {
		l.found = map[kube.Name][]byte{}
	}
	l.found[name] = raw
	return raw, nil
}

// noteSecret remembers the values of a Secret, and replaces those that are hidden.
func (l *lookups) noteSecret(secret any, hidden []string, prefix string) {
	data := kube.MapAt(secret, "data")
	for _, key := range slices.Sorted(maps.Keys(data)) {
		decoded, _ := base64.StdEncoding.DecodeString(kube.TextAt(data, key))
		value := string(decoded)
		if value != "" && !slices.Contains(l.secrets, value) {
			l.secrets = append(l.secrets, value)
		}
		index := slices.Index(hidden, value)
		if index >= 0 {
			data[key] = base64.StdEncoding.EncodeToString([]byte(standIn(prefix+"found", index)))
			// Tools such as kubectl keep a copy of the data there.
			delete(kube.MapAt(secret, "metadata", "annotations"), "kubectl.kubernetes.io/last-applied-configuration")
		}
	}
}
