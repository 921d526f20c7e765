package kube

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
)

// Redactor replaces a Secret's values with keyed hashes, so that a change can
// be noticed without the value being known or guessable.
type Redactor struct{ Key []byte }

// redactedPrefix starts each hash.
const redactedPrefix = "redacted:"

var redactedText = regexp.MustCompile(redactedPrefix + "[0-9a-f]{32}")

// IsRedacted reports whether a text is, or contains, a hash that stands for another.
func IsRedacted(text string) bool {
	return strings.Contains(text, redactedPrefix) && redactedText.MatchString(text)
}

// Redact hashes a Secret's values, and the annotations that others have put on it.
// It withholds what the containers of a Pod with Secrets said, and returns objects of other kinds as they are.
func (r Redactor) Redact(kind Kind, object Object) (Object, error) {
	if kind.Group == "" && kind.Kind == "Pod" && object.Exists() {
		return redactPod(object)
	}
	if !kind.IsSecret() || !object.Exists() {
		return object, nil
	}
	secret, err := readSecret(object)
	if err != nil {
		return Object{}, err
	}
	fields, err := object.Fields()
	if err != nil {
		return Object{}, fmt.Errorf("the Secret %s/%s cannot be read", object.Namespace, object.Name)
	}
	data, annotations := MapAt(fields, "data"), MapAt(fields, "metadata", "annotations")
	for name, text := range object.Annotations {
		if !secret.mayPublish(name, text) {
			annotations[name] = r.Hash(object.UID, text)
		}
	}
	for key, value := range data {
		data[key] = r.Hash(object.UID, TextAt(value))
	}
	raw := Encode(fields)
	return Parse(raw)
}

// Hash stands for a value as the Secret with this UID stores it. The UID keeps two Secrets with one value from looking alike.
func (r Redactor) Hash(uid, value string) string {
	mac := hmac.New(sha256.New, r.Key)
	mac.Write([]byte(uid + "\x00" + value))
	return fmt.Sprintf("%s%x", redactedPrefix, mac.Sum(nil)[:16])
}
