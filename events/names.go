package events

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/internal/kube"
)

// The kinds that Reckon itself defines.
var (
	WorkflowKind = kube.Kind{Group: "reckon.dev", Version: "v1alpha1", Kind: "Workflow"}
	TargetKind   = kube.Kind{Group: "reckon.dev", Version: "v1alpha1", Kind: "Target"}
)

// Reckon's finalizers.
const (
	// WorkflowFinalizer keeps a Workflow until its instances have gone.
	WorkflowFinalizer = "reckon.dev/workflow"
	// TeardownFinalizer keeps an instance of a defined kind until it is torn down.
	// An attached workflow adds its own name to it.
	TeardownFinalizer = "reckon.dev/teardown"
	// HoldFinalizer keeps an object that instances use. They share it, so a hold costs the same however many there are.
	HoldFinalizer = "reckon.dev/hold"
	// JobFinalizer keeps a step's Job until its outcome is recorded.
	JobFinalizer = "reckon.dev/job"
)

// HoldLabelPrefix starts the label that an instance carries for each object that it holds.
const HoldLabelPrefix = "hold.reckon.dev/"

// AnnotationAllowBreaking on a Workflow accepts the revision that it names, whatever that would break.
const AnnotationAllowBreaking = "reckon.dev/allow-breaking"

// KubeName locates the object in its cluster. The API version may be empty.
func (r Ref) KubeName(version string) kube.Name {
	return kube.Name{Kind: kube.Kind{Group: r.Group, Version: version, Kind: r.Kind}, Namespace: r.Namespace, Name: r.Name}
}

// Source is a watch, and the API version in which its objects are wanted.
// Where that is empty or not served, they come in the preferred version.
type Source struct {
	Watch
	Version string
}

// LocalSource watches a kind in the cluster that holds the instances.
func LocalSource(role Role, kind kube.Kind) Source {
	return Source{Watch: Watch{Target: Local, Role: role, Group: kind.Group, Kind: kind.Kind}, Version: kind.Version}
}

// CheckTargetName refuses what cannot be the name of a remote target.
func CheckTargetName(name string) error {
	if name == Local {
		return errors.New(`the name "local" stands for the hub; give the Target another`)
	}
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q cannot name a Target; use up to 253 lower-case letters, digits, hyphens and dots", name)
	}
	return nil
}
