package impact

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// Breaking gives the reasons for which the cluster would refuse a bundle's workflows.
func Breaking(ctx context.Context, cluster kube.Cluster, bundle *authoring.Bundle) (document.Problems, error) {
	var problems document.Problems
	for i, revision := range bundle.Revisions {
		doc := bundle.Sources[i]
		placement, err := controllers.Place(ctx, cluster, doc, revision)
		allowed, _ := document.Path{"metadata", "annotations", events.AnnotationAllowBreaking}.Get(doc.Object)
		var breaks []controllers.Break
		switch {
		case err != nil:
		case placement.Refusal != "":
			problems = append(problems, doc.Problem(document.Path{"metadata", "name"}, placement.Refusal))
		case allowed != placement.Revision.Hash:
			breaks, err = controllers.Breaks(ctx, cluster, placement)
		}
		if apierrors.IsForbidden(err) {
			problem := doc.Problem(document.Path{"spec"}, fmt.Sprintf("it is not checked against the live instances: %v", err))
			problem.Warning = true
			problems = append(problems, problem)
		} else if err != nil {
			return nil, fmt.Errorf("workflow %s: %w", revision.Name, err)
		}
		for j, found := range breaks {
			if j == len(breaks)-1 {
				found.Message += "; " + controllers.HowToAllow(revision.Name, placement.Revision)
			}
			problems = append(problems, doc.Problem(found.Path, found.Message))
		}
	}
	return problems, nil
}
