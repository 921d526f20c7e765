package executor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// shortestEmbedded is the length from which a random text is not found inside another value by chance.
const shortestEmbedded = 8

// passwordKeeper renders a chart so that the passwords which it has generated stay as they are. Under Helm, a
// chart that does not look its Secret up draws a new one at each upgrade, and so locks itself out of its own data.
type passwordKeeper struct {
	*try
	// previous is nil if there is no earlier render.
	previous *savedRender
	// live caches the values of the Secrets in the cluster.
	live map[events.Ref]map[string][]byte
}

// render renders the chart again if it has drawn a value for a key that has one, with that one in place
// of the draw. All that the chart derives from it, such as a URL or a checksum, then agrees with it.
func (k *passwordKeeper) render(ctx context.Context, request charts.Request) (charts.Rendering, error) {
	rendering, err := k.Helm.Render(ctx, request)
	if err != nil || len(rendering.Draws) == 0 {
		return rendering, err
	}
	request.Replay = map[int]string{}
	hasDerived := false
	for _, object := range rendering.All() {
		if !object.IsSecret() {
			continue
		}
		values, _ := chartSecretValues(object.Manifest) // placing the object reports any error
		for _, key := range slices.Sorted(maps.Keys(values)) {
			drawn := textsIn(values[key], rendering.Draws)
			if drawn == nil {
				hasDerived = hasDerived || slices.Contains(object.DrawnKeys, key)
				continue
			}
			earlier, err := k.earlierValue(ctx, k.secretRef(object), key)
			if err != nil {
				return rendering, err
			}
			for i, text := range k.earlierDraws(values[key], rendering.Draws[drawn[0]], earlier) {
				if i < len(drawn) {
					request.Replay[drawn[i]] = cmp.Or(request.Replay[drawn[i]], text)
				}
			}
		}
	}
	if hasDerived && k.previous != nil {
		for _, i := range unseenDraws(rendering) {
			if i < len(k.previous.Draws) {
				request.Replay[i] = k.previous.Draws[i]
			}
		}
	}
	if len(request.Replay) == 0 {
		return rendering, nil
	}
	return k.Helm.Render(ctx, request)
}

// unseenDraws gives the indexes of the draws that no object has as they are, which a chart may have hashed or cut up.
// One that can be seen outside a Secret is meant to change, as that which makes pods restart at each upgrade is.
func unseenDraws(rendering charts.Rendering) (indexes []int) {
	var public []byte
	var inSecrets []int
	for _, object := range rendering.All() {
		if !object.IsSecret() {
			public = append(public, bytes.ToLower(object.Manifest)...)
			continue
		}
		values, _ := chartSecretValues(object.Manifest) // placing the object reports any error
		for _, value := range values {
			inSecrets = append(inSecrets, textsIn(value, rendering.Draws)...)
		}
	}
	for i, draw := range rendering.Draws {
		if !slices.Contains(inSecrets, i) && !bytes.Contains(public, bytes.ToLower([]byte(draw))) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (k *passwordKeeper) secretRef(object charts.Object) events.Ref {
	return events.Ref{Kind: secretKind.kind, Namespace: cmp.Or(object.Namespace, k.command.Chart.Request.Namespace), Name: object.Name.Name}
}

// earlierDraws gives the random texts in a key's earlier value. If the new value is one draw and no more, so is taken to be the earlier.
func (k *passwordKeeper) earlierDraws(value []byte, draw string, earlier []byte) (texts []string) {
	decoded, err := base64.StdEncoding.DecodeString(string(earlier))
	switch {
	case len(earlier) == 0:
		return nil
	case string(value) == draw:
		return []string{string(earlier)}
	case string(value) == inBase64(draw) && err == nil:
		return []string{string(decoded)}
	}
	for _, i := range textsIn(earlier, k.earlierPasswords()) {
		texts = append(texts, k.previous.Passwords[i])
	}
	return texts
}

func (k *passwordKeeper) earlierPasswords() []string {
	if k.previous == nil {
		return nil
	}
	return k.previous.Passwords
}

// earlierValue is that of the Secret in the cluster, if the chart may read that, and otherwise the previous render's.
func (k *passwordKeeper) earlierValue(ctx context.Context, ref events.Ref, key string) ([]byte, error) {
	name := kube.Name{Kind: secretsV1, Namespace: ref.Namespace, Name: ref.Name}
	if _, isRead := k.live[ref]; !isRead && k.mayLookIn(name) {
		secret, err := k.cluster.Get(ctx, name)
		if err != nil && !kube.Absent(err) && !apierrors.IsForbidden(err) {
			return nil, &requestError{verb: "get Secret/" + ref.Name + " for", err: err}
		}
		if k.live == nil {
			k.live = map[events.Ref]map[string][]byte{}
		}
		k.live[ref] = nil
		if secret.Exists() && k.mayRead(secretsV1, secret) {
			k.live[ref] = kube.SecretData(secret)
		}
	}
	if value := k.live[ref][key]; len(value) > 0 || k.previous == nil {
		return value, nil
	}
	return k.previous.SecretValues[k.previousPart(ref, key).Hash], nil
}

// previousPart is the zero part if the previous render had no such key.
func (k *passwordKeeper) previousPart(ref events.Ref, key string) events.SecretPart {
	if k.previous == nil {
		return events.SecretPart{}
	}
	for _, object := range k.previous.Rendered.All() {
		for _, field := range object.Secrets {
			if object.Object == ref && field.Key == key {
				return field.Rendered()
			}
		}
	}
	return events.SecretPart{}
}

// describe gives the part for a key's value, and the passwords in it.
func (k *passwordKeeper) describe(object charts.Object, key string, value []byte, rendering charts.Rendering) (part events.SecretPart, passwords []string) {
	known := slices.Concat(rendering.Draws, k.earlierPasswords())
	for _, i := range textsIn(value, known) {
		passwords = append(passwords, known[i])
	}
	part, before := events.SecretPart{Render: k.command.Chart.Render, Hash: k.hashOf(value)}, k.previousPart(k.secretRef(object), key)
	isDerived := passwords == nil && slices.Contains(object.DrawnKeys, key)
	part.Generated = passwords != nil || isDerived || textsIn(value, rendering.Keys) != nil || before.Generated && before.Hash == part.Hash
	if before.Generated && passwords != nil {
		isDropped := func(i int) bool { return !slices.Contains(passwords, k.previous.Passwords[i]) }
		// Of a value that Helm generated, it may not be known which part is the password.
		earlier := textsIn(k.previous.SecretValues[before.Hash], k.previous.Passwords)
		part.Redrawn = slices.ContainsFunc(earlier, isDropped) || earlier == nil && before.Hash != part.Hash && k.previous.Rendered.HelmRevision > 0
	}
	if before.Generated && isDerived && before.Hash != part.Hash {
		// If the chart drew as before, it is one of its values that has changed this one.
		part.Redrawn = len(rendering.Draws) != len(k.previous.Draws) ||
			slices.ContainsFunc(unseenDraws(rendering), func(i int) bool { return rendering.Draws[i] != k.previous.Draws[i] })
	}
	return part, passwords
}

// textsIn gives the indexes of the texts that a value holds, as they are or in base64, in the order in which it holds them.
func textsIn(value []byte, texts []string) (indexes []int) {
	places := map[int]int{}
	for i, text := range texts {
		for _, form := range []string{text, inBase64(text)} {
			place := bytes.Index(value, []byte(form))
			if text != "" && place >= 0 && (len(text) >= shortestEmbedded || len(value) == len(form)) {
				places[i], indexes = place, append(indexes, i)
				break
			}
		}
	}
	slices.SortStableFunc(indexes, func(a, b int) int { return cmp.Compare(places[a], places[b]) })
	return indexes
}

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
