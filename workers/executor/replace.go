package executor

import (
	"context"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/internal/kube"
)

// immutableWording covers the ways in which Kubernetes, and the usual CRD rules, refuse to change a field.
var immutableWording = regexp.MustCompile(`(?i)immutable|(may not|must not|cannot|can ?not|can't) (be )?(change|update|modif)|updates to .* are forbidden`)

func aboutImmutableField(err error) bool {
	if !apierrors.IsInvalid(err) {
		return false
	}
	for _, cause := range causesOf(err) {
		if immutableWording.MatchString(cause.Message) {
			return true
		}
	}
	return false
}

// replace deletes the object and makes it again, but only once the server has shown that it would take the new one.
func (t *try) replace(ctx context.Context) (Report, error) {
	if err := t.mayDestroy(ctx); err != nil {
		return Report{}, err
	}
	predecessor := t.live
	body, err := t.body(ctx, predecessor, kube.Object{}, "")
	if err != nil {
		return Report{}, err
	}
	// Validation and admission come before the name is looked up, so a clash of names is a pass.
	if _, err := t.cluster.Create(ctx, t.name, body, true); err != nil && !apierrors.IsAlreadyExists(err) {
		return Report{}, &requestError{verb: "create", err: err}
	}
	t.unconfirmed = true
	if err := t.remove(ctx); err != nil {
		return Report{}, err
	}
	return t.createOnceGone(ctx, predecessor)
}
