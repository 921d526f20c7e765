package executor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// randomAlphabet needs no quoting in a URL, a shell or a configuration file.
	randomAlphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	// maxSecretBytes is the API server's limit on all of a Secret's values together.
	maxSecretBytes = 1 << 20
)

// needsSecretValues reports whether an update depends on values that the world holds only as hashes.
func (t *try) needsSecretValues() bool {
	return t.kind == secretKind && (len(t.command.Desired.Secrets) > 0 || len(t.command.Desired.Ignore) > 0)
}

// secretFiller works out the values of one Secret.
type secretFiller struct {
	*try
	ignored paths
	// existing are the values that the Secret has now, and values those that it is to have.
	existing, values map[string][]byte
	sources          map[string]map[string][]byte
	sourceUIDs       map[string]string
	resolving        []string
	// saved is the render that has the values of a chart's Secret, once it has been read.
	saved *savedRender
}

// fillSecret puts every value in data. The server does not track who set a key
// by way of stringData, so such a key would outlive its place in the manifest.
func (t *try) fillSecret(ctx context.Context, manifest map[string]any, earlier kube.Object, ignored paths) error {
	f := secretFiller{try: t, ignored: ignored.below("data"), values: map[string][]byte{}, sources: map[string]map[string][]byte{}}
	f.sourceUIDs, t.copied = map[string]string{}, map[string]string{}
	for _, part := range t.command.Desired.Sources(t.name.Name) {
		t.copied[part.Source()] = ""
	}
	if t.needsSecretValues() {
		f.existing = t.valuesOf(earlier)
	}
	if err := f.keepsGenerated(); err != nil {
		return err
	}
	if err := f.keepsAdopted(earlier); err != nil {
		return err
	}
	for _, section := range []string{"data", "stringData"} {
		if err := f.takeLiterals(manifest, section); err != nil {
			return err
		}
		delete(manifest, section)
	}
	for _, field := range t.command.Desired.Secrets {
		delete(f.values, field.Key)
	}
	for _, field := range t.command.Desired.Secrets {
		if _, err := f.own(ctx, field.Key); err != nil {
			return err
		}
	}
	for key, value := range f.values {
		t.secrets = append(t.secrets, string(value))
		ensureMap(manifest, "data")[key] = base64.StdEncoding.EncodeToString(value)
	}
	return nil
}

func (f *secretFiller) takeLiterals(manifest map[string]any, section string) error {
	if !unsetOr[map[string]any](manifest[section]) {
		return f.invalid(section + " must be a map")
	}
	literals := kube.MapAt(manifest, section)
	for _, key := range slices.Sorted(maps.Keys(literals)) {
		if literals[key] == nil {
			continue
		}
		text, ok := literals[key].(string)
		if !ok {
			return f.invalid(fmt.Sprintf("%s[%s] must be a string", section, key))
		}
		value := []byte(text)
		if section == "data" {
			var err error
			if value, err = base64.StdEncoding.DecodeString(text); err != nil {
				return f.invalid(fmt.Sprintf("data[%s] is not base64; put plain text in stringData", key))
			}
		}
		f.values[key] = value
	}
	return nil
}

// own gives the value that a key of this Secret will have.
func (f *secretFiller) own(ctx context.Context, key string) ([]byte, error) {
	existing, exists := f.existing[key]
	if exists && f.ignored.below(key).here() {
		f.values[key] = existing
	}
	if value, known := f.values[key]; known {
		return value, nil
	}
	fields := f.command.Desired.Secrets
	index := slices.IndexFunc(fields, func(field events.SecretField) bool { return field.Key == key })
	switch {
	case index < 0 && exists:
		return existing, nil
	case index < 0:
		return nil, missingKey(f.name.Name, key)
	case slices.Contains(f.resolving, key):
		return nil, f.invalid(fmt.Sprintf("the value of %q depends on itself", key))
	}
	f.resolving = append(f.resolving, key)
	value := []byte{}
	for _, part := range fields[index].Parts {
		piece, err := f.part(ctx, part, existing)
		if err != nil {
			return nil, err
		}
		value = append(value, piece...)
		if len(value) > maxSecretBytes {
			return nil, f.invalid(fmt.Sprintf("the value of %q is over 1 MiB", key))
		}
	}
	f.values[key] = value
	return value, nil
}

func (f *secretFiller) part(ctx context.Context, part events.SecretPart, existing []byte) ([]byte, error) {
	switch {
	case part.Random > 0 && len(existing) > 0:
		return existing, nil
	case part.Random > 0:
		return randomText(cmp.Or(f.Random, rand.Reader), min(part.Random, maxSecretBytes+1))
	case part.Render != "":
		return f.rendered(ctx, part, existing)
	case part.Secret == "":
		return []byte(part.Text), nil
	case part.Secret == f.name.Name:
		return f.own(ctx, part.Key)
	}
	if _, read := f.sources[part.Secret]; !read {
		name := f.name
		name.Name = part.Secret
		source, err := f.getSource(ctx, name)
		if err != nil {
			return nil, err
		}
		f.sources[part.Secret], f.mustConfirm = f.valuesOf(source), true
		f.sourceUIDs[part.Secret] = source.UID
	}
	value, ok := f.sources[part.Secret][part.Key]
	if !ok {
		return nil, missingKey(part.Secret, part.Key)
	}
	f.copied[part.Source()] = f.Redactor.Hash(f.sourceUIDs[part.Secret], base64.StdEncoding.EncodeToString(value))
	return value, nil
}

// getSource reads a Secret from which a value is copied.
func (t *try) getSource(ctx context.Context, name kube.Name) (kube.Object, error) {
	source, err := t.cluster.Get(ctx, name)
	switch {
	case kube.Absent(err):
		return source, stop(delayed(events.ReasonMissingSecret, "Secret/%s does not exist in namespace %s", name.Name, name.Namespace))
	case err != nil:
		return source, &requestError{verb: "get Secret/" + name.Name + " for", err: err}
	}
	return source, nil
}

func missingKey(secret, key string) error {
	return stop(delayed(events.ReasonMissingSecret, "Secret/%s has no key %q", secret, key))
}

// valuesOf decodes a Secret that came from the server, and notes its values as secret.
func (t *try) valuesOf(secret kube.Object) map[string][]byte {
	values := kube.SecretData(secret)
	for _, value := range values {
		t.secrets = append(t.secrets, string(value))
	}
	return values
}

func randomText(source io.Reader, length int) ([]byte, error) {
	text, letters := make([]byte, length), big.NewInt(int64(len(randomAlphabet)))
	for i := range text {
		letter, err := rand.Int(source, letters)
		if err != nil {
			return nil, fmt.Errorf("drawing a random value: %w", err)
		}
		text[i] = randomAlphabet[letter.Int64()]
	}
	return text, nil
}
