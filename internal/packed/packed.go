package packed

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"
)

// maxSample bounds what a dictionary keeps of its first document.
const maxSample = 16 << 10

// Dictionary packs documents by referring to the first that it was given, so those that are
// alike cost little more than their differences. The zero value is ready, and safe for concurrent use.
type Dictionary struct {
	once sync.Once
	dict *s2.Dict
}

// Bytes is a packed document. It is never changed.
type Bytes struct {
	dict *s2.Dict
	data []byte
}

// Pack keeps no reference to the document.
func (d *Dictionary) Pack(document []byte) *Bytes {
	d.once.Do(func() {
		// The padding makes the shortest document long enough.
		d.dict = s2.MakeDict(append(make([]byte, s2.MinDictSize), document[:min(len(document), maxSample)]...), nil)
	})
	return &Bytes{d.dict, bytes.Clone(d.dict.Encode(nil, document))}
}

// Unpack gives the document in a new slice.
func (b *Bytes) Unpack() []byte {
	document, err := b.dict.Decode(nil, b.data)
	if err != nil {
		panic(fmt.Sprintf("packed bytes were damaged in memory: %v", err))
	}
	return document
}
