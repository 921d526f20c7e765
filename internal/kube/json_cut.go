package kube

import (
	"bytes"

	jsonv2 "github.com/go-json-experiment/json"
)

// Cut decodes the value at a path of field names, and gives the bytes on either side of it, or nil if there
// is no such value. It reads no further than that value, and nothing twice.
func Cut(data []byte, value any, path ...string) (before, after []byte, err error) {
	r := readJSON(data)
	defer r.release()
	for _, step := range path {
		found := false
		err := r.members(func(name []byte) (more bool, err error) {
			found = string(name) == step
			if !found {
				_, err = r.ReadValue()
			}
			return !found, err
		})
		if err != nil || !found {
			return nil, nil, err
		}
	}
	endOfName := int(r.InputOffset())
	if err := jsonv2.UnmarshalDecode(&r.Decoder, value); err != nil {
		return nil, nil, err
	}
	colon := endOfName + bytes.IndexByte(data[endOfName:], ':')
	return data[:colon+1], data[r.InputOffset():], nil
}
