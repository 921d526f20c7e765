package kube

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
)

const (
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	// shortestQuote keeps values such as "1" from hiding every annotation with a digit in it.
	shortestQuote = 4
)

// secretFields is what decides which of a Secret's annotations may be shown.
type secretFields struct {
	Metadata struct {
		ManagedFields []struct {
			Manager  string `json:"manager"`
			FieldsV1 struct {
				Metadata struct {
					Annotations map[string]json.RawMessage `json:"f:annotations"`
				} `json:"f:metadata"`
			} `json:"fieldsV1"`
		} `json:"managedFields"`
	} `json:"metadata"`
	Data map[string]string `json:"data"`
}

func readSecret(secret Object) (secretFields, error) {
	var fields secretFields
	if json.Unmarshal(secret.Raw, &fields) != nil {
		// The decoder's own error might quote a value.
		return fields, fmt.Errorf("the Secret %s/%s cannot be read", secret.Namespace, secret.Name)
	}
	return fields, nil
}

// mayPublish is true only of Reckon's own annotations. Another's may hold a value in any
// form: a part of it, an encoding, or the one that the Secret had before.
func (s secretFields) mayPublish(name, text string) bool {
	domain, _, qualified := strings.Cut(name, "/")
	if qualified && domain == "request.reckon.dev" {
		return true
	}
	bookkeeping := qualified && (domain == "reckon.dev" || strings.HasSuffix(domain, ".reckon.dev"))
	return (bookkeeping || s.setByReckonAlone(name)) && !s.quotesValue(name, text)
}

// setByReckonAlone is true of an annotation from a template, which the history has in any case.
func (s secretFields) setByReckonAlone(name string) bool {
	found := false
	for _, entry := range s.Metadata.ManagedFields {
		if _, owns := entry.FieldsV1.Metadata.Annotations["f:"+name]; !owns {
			continue
		}
		if entry.Manager != FieldManager {
			return false
		}
		found = true
	}
	return found
}

func (s secretFields) quotesValue(name, text string) bool {
	for _, encoded := range s.Data {
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		if len(plain) >= shortestQuote && (strings.Contains(text, encoded) || strings.Contains(text, string(plain))) {
			return true
		}
	}
	return name == lastApplied
}

// ReadableAnnotations gives those of an unredacted Secret that an expression may
// read if it names them, which is all that are not seen to quote a value.
func ReadableAnnotations(secret Object) (map[string]string, error) {
	fields, err := readSecret(secret)
	if err != nil {
		return nil, err
	}
	readable := map[string]string{}
	for name, text := range secret.Annotations {
		if !fields.quotesValue(name, text) {
			readable[name] = text
		}
	}
	return readable, nil
}
