package executor

import (
	"context"
	"regexp"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// immutableWording covers the ways in which Kubernetes, and the usual CRD rules, refuse to change a field.
var immutableWording = regexp.MustCompile(`(?i)immutable|(may not|must not|cannot|can ?not|can't) (be )?(change|update|modif)|updates to .* are forbidden`)

func aboutImmutableField(err error) bool {
	return apierrors.IsInvalid(err) &&
		slices.ContainsFunc(causesOf(err), func(cause metav1.StatusCause) bool { return immutableWording.MatchString(cause.Message) })
}

// replace deletes the object and makes it again, but only once the server has shown that it would take the new one.
func (t *try) replace(ctx context.Context) (Report, error) {
	if err := t.mayDestroy(ctx); err != nil {
		return Report{}, err
	}
	manifest, err := t.dryRunManifest(ctx)
	if err != nil {
		return Report{}, err
	}
	if err := t.dryRun(ctx, manifest); err != nil {
		return Report{}, err
	}
	return t.remake(ctx)
}

// remake deletes the object in view and makes it again, with the random values that it had.
func (t *try) remake(ctx context.Context) (Report, error) {
	predecessor := t.live
	t.mustConfirm = true
	if err := t.remove(ctx); err != nil {
		return Report{}, err
	}
	return t.createOnceGone(ctx, predecessor)
}
