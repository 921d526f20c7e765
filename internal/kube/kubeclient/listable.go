package kubeclient

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

// ListableCustomKinds gives the namespaced kinds, other than Kubernetes' own, that the user's roles allow to be listed in a namespace.
func (c *Client) ListableCustomKinds(ctx context.Context, namespace string) ([]kube.Kind, error) {
	kind := kube.Kind{Group: authorizationv1.GroupName, Version: "v1", Kind: "SelfSubjectRulesReview"}
	review := authorizationv1.SelfSubjectRulesReview{
		TypeMeta: metav1.TypeMeta{APIVersion: kind.APIVersion(), Kind: kind.Kind}, Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: namespace},
	}
	answer, err := c.Create(ctx, kube.Name{Kind: kind, Name: "self"}, kube.Encode(review), false)
	if err == nil {
		err = json.Unmarshal(answer.Raw, &review)
	}
	if err != nil {
		return nil, err
	}
	covers := func(values []string, value string) bool {
		return slices.Contains(values, value) || slices.Contains(values, "*")
	}
	groups, err := c.apiGroups(ctx)
	var kinds []kube.Kind
	for _, group := range groups {
		rules := slices.DeleteFunc(slices.Clone(review.Status.ResourceRules), func(rule authorizationv1.ResourceRule) bool {
			return !covers(rule.Verbs, "list") || !covers(rule.APIGroups, group.Name) || len(rule.ResourceNames) > 0
		})
		if len(rules) == 0 || !strings.Contains(group.Name, ".") || strings.HasSuffix(group.Name, ".k8s.io") {
			continue
		}
		served, _ := c.kindsOf(ctx, group) // A group that is down must not hide the others.
		for _, one := range served {
			allows := func(rule authorizationv1.ResourceRule) bool { return covers(rule.Resources, one.Plural) }
			inAnotherVersion := func(known kube.Kind) bool { return known.Group == one.Group && known.Kind == one.Kind.Kind }
			if one.Namespaced && slices.ContainsFunc(rules, allows) && !slices.ContainsFunc(kinds, inAnotherVersion) {
				kinds = append(kinds, one.Kind)
			}
		}
	}
	return kinds, err
}
