package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/reckon-dev/reckon/internal/kube"
)

var crd = kube.Kind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}

// Charts is what a workflow's charts were seen to do when they were rendered.
type Charts struct {
	Made, LookedUp []kube.Kind
	// CRDs are the manifests of all that they define. HasCRDs means that some come from a crds/ folder.
	CRDs    []map[string]any
	HasCRDs bool
	// ReadsSecrets means that a login or a value comes from one.
	ReadsSecrets bool
	// Rules are what it takes to make their roles and bindings.
	Rules []rbacv1.PolicyRule
	// Withheld describes what is needed too, but would be as good as being an administrator.
	Withheld []string
}

// AddAccess takes in the roles and bindings of one render. Kubernetes lets nobody hand out more than they
// have, short of the verb escalate, which is as good as being the cluster's administrator. So whoever
// makes a role needs its rules, and whoever binds one that is not the chart's needs to bind just that.
func (c *Charts) AddAccess(manifests []map[string]any, variesByInstance func(name string) bool) {
	type access struct {
		Kind            string                  `json:"kind"`
		Rules           []rbacv1.PolicyRule     `json:"rules"`
		RoleRef         rbacv1.RoleRef          `json:"roleRef"`
		AggregationRule *rbacv1.AggregationRule `json:"aggregationRule"`
	}
	onRole := func(verb, kind, name string) rbacv1.PolicyRule {
		resource := Plurals{}.Of(kube.Kind{Kind: kind})
		return rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{resource}, ResourceNames: []string{name}, Verbs: []string{verb}}
	}
	for _, manifest := range manifests {
		var object access
		_ = kube.Unmarshal(kube.Encode(manifest), &object) // A cluster would refuse one that is malformed.
		isBound := func(other map[string]any) bool {
			return other["kind"] == object.RoleRef.Kind && kube.TextAt(other, "metadata", "name") == object.RoleRef.Name
		}
		rules := object.Rules
		if object.RoleRef.Name != "" && !slices.ContainsFunc(manifests, isBound) {
			rules = append(rules, onRole("bind", object.RoleRef.Kind, object.RoleRef.Name))
		}
		if object.AggregationRule != nil {
			// Its rules can be any at all, and no name confines a create.
			c.Withheld = append(c.Withheld, "escalate and bind on clusterroles")
		}
		for _, rule := range rules {
			if slices.ContainsFunc(rule.ResourceNames, variesByInstance) {
				// For every name, these would give the whole cluster away.
				if slices.Contains(rule.Verbs, "bind") || slices.Contains(rule.Verbs, "escalate") || slices.Contains(rule.Verbs, "impersonate") {
					c.Withheld = append(c.Withheld, strings.Join(rule.Verbs, ", ")+" on "+strings.Join(rule.Resources, ", "))
					continue
				}
				rule.ResourceNames = nil
			}
			c.Rules = append(c.Rules, rule)
		}
	}
}

// allowCharts grants all but the charts' kinds, which are children like any other.
func (g grants) allowCharts(charts Charts) {
	for _, kind := range charts.LookedUp {
		g.allow(kind, "", "get list")
	}
	if charts.HasCRDs {
		g.allow(crd, "", "get create patch")
	}
	if len(charts.Made) > 0 || charts.ReadsSecrets {
		g.allow(secret, "", "list "+managing) // Helm keeps a release in Secrets, by which one is taken over and handed back
	}
	for _, rule := range charts.Rules {
		var keys []ruleKey
		for _, url := range rule.NonResourceURLs {
			keys = append(keys, ruleKey{url: url})
		}
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, name := range names {
					keys = append(keys, ruleKey{group: group, resource: resource, name: name})
				}
			}
		}
		for _, key := range keys {
			g.verbs[key] = append(g.verbs[key], rule.Verbs...)
		}
	}
}
