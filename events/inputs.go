package events

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	jsonv2 "github.com/go-json-experiment/json"
)

// Inputs is all that a run reads from outside. They are fixed at its start.
type Inputs struct {
	// Hash covers the other fields.
	Hash     string `json:"hash"`
	Revision string `json:"revision"`
	// Self and Uses hold only what the revision reads, and a defined kind's whole spec.
	Self    json.RawMessage            `json:"self"`
	Uses    map[string]json.RawMessage `json:"uses,omitempty"`
	Targets []Target                   `json:"targets,omitempty"`
	// Holds are the used objects that are kept alive for these inputs. They are not in the hash.
	Holds []Hold `json:"holds,omitempty"`
}

// Target is a remote cluster that some resource selects.
type Target struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
}

// Hold is a used object whose finalizer protects this instance.
type Hold struct {
	Object Ref    `json:"object"`
	UID    string `json:"uid"`
}

// Hashed returns the inputs with their hash set.
func (i Inputs) Hashed() Inputs {
	i.Hash = Digest(Inputs{Revision: i.Revision, Self: i.Self, Uses: i.Uses, Targets: i.Targets})
	return i
}

// Digest hashes the JSON of a value to 24 hexadecimal digits. The value must be one
// that encoding/json can write. The order of a map does not count; that of raw JSON does.
func Digest(value any) string {
	data, _ := jsonv2.Marshal(value, asStored)
	sum := sha256.Sum256(append(data, '\n'))
	return hex.EncodeToString(sum[:12])
}
