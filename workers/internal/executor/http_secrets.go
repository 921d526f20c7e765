package executor

import (
	"context"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// locate works out where the request goes. Reckon's own Secrets are kept from any host that an instance has a say in.
func (e *exchange) locate(ctx context.Context) error {
	e.mayUseOwn = !address.IsChosen(e.URL, e.order.Instance.Namespace)
	err := e.parseURL(ctx)
	if err != nil || !e.address.Chosen {
		return err
	}
	e.mayUseOwn = false
	if e.usesOwn {
		return e.parseURL(ctx)
	}
	return nil
}

func (e *exchange) parseURL(ctx context.Context) error {
	parts, err := e.resolve(ctx, e.URL)
	if err != nil {
		return err
	}
	for i, part := range parts {
		if part.Secret != "" {
			parts[i].Text = strings.TrimSpace(part.Text)
			e.noteParts(parts[i].Text)
		}
	}
	e.address, err = address.Parse(parts, e.order.Instance.Namespace)
	if err != nil {
		return stop(failed(events.ReasonInvalid, "the URL %v", err))
	}
	return nil
}

// shortestToken tells a token in a URL from a word such as "services".
const shortestToken = 12

// noteParts makes known the parts of a Secret in a URL, since a server or an error quotes only its host, its path or its query.
func (e *exchange) noteParts(value string) {
	if parsed, err := url.Parse(value); err == nil && parsed.Host != "" {
		e.known.Add(parsed.Hostname())
		value = parsed.RequestURI()
		e.known.Add(value)
	}
	for piece := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune("/?&=", r) }) {
		if plain, _ := url.PathUnescape(piece); len(piece) >= shortestToken {
			e.known.Add(piece)
			e.known.Add(plain)
		}
	}
}

// resolve gives each Secret its value as text. One from the instance's namespace becomes variable.
func (e *exchange) resolve(ctx context.Context, parts events.Parts) (events.Parts, error) {
	resolved := slices.Clone(parts)
	for i, part := range parts {
		if part.Secret == "" {
			continue
		}
		var err error
		resolved[i], err = e.lookUp(ctx, part)
		if err != nil {
			return nil, err
		}
		// The history has these two in any case.
		if value := resolved[i].Text; value != e.order.Instance.Name && value != e.order.Instance.Namespace {
			e.known.Add(value)
		}
	}
	return resolved, nil
}

// secretPlace is a namespace in which to look for a Secret, and as whom.
type secretPlace struct {
	namespace, user string
	isOwn           bool
}

func (e *exchange) placesOf(part events.Part) (places []secretPlace) {
	if e.mayUseOwn && !part.Variable && e.Namespace != "" {
		places = append(places, secretPlace{namespace: e.Namespace, isOwn: true})
	}
	if namespace := e.order.Instance.Namespace; namespace != "" {
		places = append(places, secretPlace{namespace: namespace, user: e.command.As})
	}
	return places
}

func (e *exchange) lookUp(ctx context.Context, part events.Part) (events.Part, error) {
	places := e.placesOf(part)
	if places == nil {
		return part, stop(failed(events.ReasonInvalid, "Secret/%s cannot be read: an instance with no namespace has only Reckon's Secrets, "+
			"and only if neither their names nor the host depend on it", part.Secret))
	}
	var searched []string
	var refusal error
	for _, place := range places {
		values, err := e.readSecret(ctx, place, part.Secret)
		value, hasKey := values[part.Key]
		switch {
		case kube.Absent(err):
			searched = append(searched, place.namespace)
		case apierrors.IsForbidden(err):
			refusal = stop(delayed(events.ReasonForbidden, "Secret/%s in namespace %s may not be read; apply what reckon rbac prints", part.Secret, place.namespace))
		case err != nil:
			return part, stop(delayed(events.ReasonUnavailable, "Secret/%s cannot be read: %s", part.Secret, rootCause(err)))
		case !hasKey:
			return part, stop(delayed(events.ReasonMissingSecret, "Secret/%s in namespace %s has no key %q", part.Secret, place.namespace, part.Key))
		default:
			part.Text, part.Variable, e.usesOwn = string(value), !place.isOwn, e.usesOwn || place.isOwn
			return part, nil
		}
	}
	if refusal != nil {
		return part, refusal
	}
	return part, stop(delayed(events.ReasonMissingSecret, "Secret/%s does not exist in namespace %s", part.Secret, strings.Join(slices.Compact(searched), " or ")))
}

func (e *exchange) readSecret(ctx context.Context, place secretPlace, secret string) (map[string][]byte, error) {
	name := kube.Name{Kind: secretsV1, Namespace: place.namespace, Name: secret}
	if values, known := e.read[name]; known {
		return values, nil
	}
	object, err := e.Cluster.As(place.user).Get(ctx, name)
	if err != nil {
		return nil, err
	}
	e.read[name] = kube.SecretData(object)
	return e.read[name], nil
}
