package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"time"
)

// The types of line.
const (
	typeExport   = "Export"
	typeRevision = "Revision"
	typeRecord   = "Record"
	typeEnd      = "End"
)

// Header says where a file came from.
type Header struct {
	// Reckon is the release that wrote the file.
	Reckon string    `json:"reckon,omitempty"`
	Time   time.Time `json:"time,omitzero"`
}

// line has the fields of every type.
type line struct {
	Type   string `json:"type"`
	Format int    `json:"format,omitempty"`
	Header

	Hash        string `json:"hash,omitempty"`
	Incarnation string `json:"incarnation,omitempty"`
	// Rollout marks a record of a Workflow's rollouts. Its incarnation is the Workflow's UID.
	Rollout  bool            `json:"rollout,omitempty"`
	Sum      string          `json:"sum,omitempty"`
	Workflow json.RawMessage `json:"workflow,omitempty"`
	Record   json.RawMessage `json:"record,omitempty"`

	Counts *Counts `json:"counts,omitempty"`
}

// Counts is how much a file holds.
type Counts struct {
	Histories int `json:"histories"`
	Records   int `json:"records"`
	Revisions int `json:"revisions"`
}

func (c Counts) String() string {
	return fmt.Sprintf("%d records, %d histories and %d revisions", c.Records, c.Histories, c.Revisions)
}

// canonical spells a value as the engine does, with sorted keys, and gives the
// checksum of that. So a file may pass through jq, though manifests are compared as bytes.
func canonical(data json.RawMessage) (spelled []byte, sum string, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return nil, "", err
	}
	spelled, err = json.Marshal(value)
	return spelled, fmt.Sprintf("%08x", crc32.ChecksumIEEE(spelled)), err
}
