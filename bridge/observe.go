package bridge

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

type objectName struct{ namespace, name string }

func nameOf(o events.Observation) objectName { return objectName{o.Namespace, o.Name} }

func (n objectName) compare(other objectName) int {
	return cmp.Or(strings.Compare(n.namespace, other.namespace), strings.Compare(n.name, other.name))
}

func (n objectName) left(uid string, instance events.Key, version uint64) events.Observation {
	return events.Observation{Change: events.Left, Namespace: n.namespace, Name: n.name, UID: uid, Instance: instance, ResourceVersion: version}
}

// observe says that an object was seen, without its body. It reports false for
// a child whose label names no instance.
func observe(s events.Source, object kube.Object) (observation events.Observation, routed bool) {
	observation = events.Observation{
		Watch: s.Watch, Change: events.Seen,
		Namespace: object.Namespace, Name: object.Name, UID: object.UID, ResourceVersion: object.Version(),
	}
	switch s.Role {
	case events.RoleInstance:
		observation.Instance = observation.Ref().Key()
	case events.RoleChild:
		observation.Instance = events.Key(object.Labels[events.LabelInstance])
		return observation, observation.Instance.Valid()
	case events.RoleReference, events.RoleShared:
	}
	return observation, true
}

// withObject adds an object's body and digest, which are the same whether it was listed or watched.
func (c *Config) withObject(seen events.Observation, object kube.Object) (events.Observation, error) {
	var err error
	if kind := (kube.Kind{Group: seen.Group, Kind: seen.Kind}); kind.IsSecret() && seen.Role != events.RoleReference {
		if len(c.Redactor.Key) == 0 {
			return seen, errors.New("a Secret cannot be published without a redaction key")
		}
		if object, err = c.Redactor.Redact(kind, object); err != nil {
			return seen, err
		}
	}
	if seen.Object, err = trim(object.Raw, seen.Role); err != nil {
		return seen, fmt.Errorf("reading %s/%s: %w", seen.Kind, object.Name, err)
	}
	seen.Digest = digestOfMetadata(object) + checksum(seen.Object)
	return seen, nil
}

// digestOfMetadata starts an object's digest. It covers what a list of metadata shows of the content.
func digestOfMetadata(object kube.Object) string {
	return checksum(binary.AppendVarint(slices.Clip(object.Member("apiVersion")), object.Generation))
}

func checksum(data []byte) string {
	return hex.EncodeToString(binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(data)))
}

// writer is what is kept of a managedFields entry, whose list of fields is often most of an object.
type writer struct {
	Manager     string `json:"manager,omitempty"`
	Operation   string `json:"operation,omitempty"`
	Time        string `json:"time,omitempty"`
	Subresource string `json:"subresource,omitempty"`
}

func trim(raw []byte, role events.Role) ([]byte, error) {
	switch role {
	case events.RoleChild:
		// Drift is judged by who owns which field.
		return raw, nil
	case events.RoleReference:
		return trimReference(raw)
	case events.RoleInstance, events.RoleShared:
	}
	var writers []writer
	before, after, err := kube.Cut(raw, &writers, "metadata", "managedFields")
	if err != nil || after == nil {
		return raw, err
	}
	return slices.Concat(before, kube.Encode(writers), after), nil
}

func trimReference(raw []byte) ([]byte, error) {
	fields, err := kube.Split(raw)
	if err != nil {
		return nil, err
	}
	metadata, err := kube.Split(fields["metadata"])
	if err != nil {
		return nil, err
	}
	delete(metadata, "annotations")
	delete(metadata, "managedFields")
	return kube.Members{"apiVersion": fields["apiVersion"], "kind": fields["kind"], "metadata": metadata.Join()}.Join(), nil
}
