package events

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

// Local is the target of the cluster that holds the instances.
const Local = "local"

// Buckets is the number of partitions. It is part of the stored format.
const Buckets = 256

// Ref names a Kubernetes object. The API version is not part of its identity.
type Ref struct {
	// Target is [Local], or the name of a remote cluster.
	Target    string `json:"target"`
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Key hashes the group, kind, namespace and name, so it is the same for every
// object that has had this name, in any target.
func (r Ref) Key() Key {
	sum := sha256.Sum256([]byte(r.Group + "\x00" + r.Kind + "\x00" + r.Namespace + "\x00" + r.Name))
	return Key(hex.EncodeToString(sum[:16]))
}

// StampKey is the key in an object's stamp. A remote one also covers the target,
// so that an object is never taken for its own copy when two targets are one cluster.
func (r Ref) StampKey() Key {
	if r.Target != Local && r.Target != "" {
		r.Name += "\x00" + r.Target
	}
	return r.Key()
}

// HoldsData reports whether the object's kind alone says that deleting it could destroy data.
// Such objects get no owner reference and are never swept.
func (r Ref) HoldsData() bool {
	if r.Group == "apiextensions.k8s.io" {
		return r.Kind == "CustomResourceDefinition"
	}
	return r.Group == "" && (r.Kind == "PersistentVolumeClaim" || r.Kind == "PersistentVolume" || r.Kind == "Namespace")
}

// String gives the short form that messages use: Kind/name, and the target if it is remote.
func (r Ref) String() string {
	if r.Target != Local && r.Target != "" {
		return r.Kind + "/" + r.Name + " on " + r.Target
	}
	return r.Kind + "/" + r.Name
}

// Compare orders references by target, group, kind, namespace and name.
func (r Ref) Compare(other Ref) int {
	switch {
	case r.Target != other.Target:
		return strings.Compare(r.Target, other.Target)
	case r.Group != other.Group:
		return strings.Compare(r.Group, other.Group)
	case r.Kind != other.Kind:
		return strings.Compare(r.Kind, other.Kind)
	case r.Namespace != other.Namespace:
		return strings.Compare(r.Namespace, other.Namespace)
	}
	return strings.Compare(r.Name, other.Name)
}

// Key is 32 hexadecimal digits that stand for an object's name in subjects and labels.
type Key string

// Valid reports whether a key read from outside is well formed.
func (k Key) Valid() bool {
	return len(k) == 32 && strings.Trim(string(k), "0123456789abcdef") == ""
}

// Bucket is the key's first byte, or 0 if it does not begin with one.
func (k Key) Bucket() uint8 {
	if len(k) < 2 {
		return 0
	}
	bucket, _ := strconv.ParseUint(string(k[:2]), 16, 8)
	return uint8(bucket)
}

// Instance is one Kubernetes object under one workflow.
type Instance struct {
	Ref
	Version  string `json:"version"`
	UID      string `json:"uid"`
	Workflow string `json:"workflow"`
}

var incarnationSpace = uuid.NewSHA1(uuid.NameSpaceDNS, []byte("incarnation.reckon.dev"))

// Incarnation is derived from the workflow and the UID, so that every worker arrives at the same one.
func (i Instance) Incarnation() string {
	return uuid.NewSHA1(incarnationSpace, []byte(i.Workflow+"/"+i.UID)).String()
}

// History names the instance's log.
func (i Instance) History() HistoryID {
	return HistoryID{Namespace: i.Namespace, Key: i.Key(), Incarnation: i.Incarnation()}
}

// HistoryID names one incarnation's log, or that of a Workflow's rollouts.
type HistoryID struct {
	Namespace   string `json:"namespace,omitempty"`
	Key         Key    `json:"key"`
	Incarnation string `json:"incarnation"`
	// Rollout is set by [RolloutHistory].
	Rollout bool `json:"rollout,omitempty"`
}
