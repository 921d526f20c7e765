package kubenames

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// The kinds that Reckon itself defines.
var (
	WorkflowKind = kube.Kind{Group: events.Group, Version: "v1alpha1", Kind: "Workflow"}
	TargetKind   = kube.Kind{Group: events.Group, Version: "v1alpha1", Kind: "Target"}
)

// InstallationLease is the same for every installation, whatever its own namespace. Some managed clusters forbid writes to kube-system.
var InstallationLease = kube.Name{Kind: kube.Kind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}, Namespace: "default", Name: "reckon-installation"}

// AnnotationSystemNamespace on the [InstallationLease] tells commands where its holder keeps its Secrets.
const AnnotationSystemNamespace = "reckon.dev/system-namespace"

// Of locates an object in its cluster. The API version may be empty.
func Of(r events.Ref, version string) kube.Name {
	return kube.Name{Kind: kube.Kind{Group: r.Group, Version: version, Kind: r.Kind}, Namespace: r.Namespace, Name: r.Name}
}

// LocalSource watches a kind in the cluster that holds the instances.
func LocalSource(role events.Role, kind kube.Kind) events.Source {
	return events.Source{Watch: events.Watch{Target: events.Local, Role: role, Group: kind.Group, Kind: kind.Kind}, Version: kind.Version}
}

// CheckTargetName refuses what cannot be the name of a remote target.
func CheckTargetName(name string) error {
	if name == events.Local {
		return errors.New(`the name "local" stands for the hub; give the Target another`)
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q cannot name a Target; use up to 253 lower-case letters, digits, hyphens and dots", name)
	}
	return nil
}
