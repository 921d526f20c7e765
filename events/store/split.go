package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"iter"
)

// Where a payload is cut depends only on the bytes near the cut, so an edit changes only the piece
// that it is in. Readers do not rely on these rules, and a change to them only stores values once more.
const (
	// longString is the length from which a JSON string is a section of its own.
	longString = 16 << 10
	// Past minPiece, a piece ends where a rolling hash has cutBits leading zeros. That makes it 16 KiB on average.
	minPiece = 8 << 10
	maxPiece = 64 << 10
	cutBits  = 13
)

// sections cuts JSON at both ends of each long string, so that a change beside such a string touches none of its pieces.
func sections(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		start := 0
		for opening := nextQuote(data, 0); opening < len(data); {
			closing := nextQuote(data, opening+1)
			if closing-opening > longString {
				if !yield(data[start:opening+1]) || !yield(data[opening+1:closing]) {
					return
				}
				start = closing
			}
			opening = nextQuote(data, closing+1)
		}
		yield(data[start:])
	}
}

// nextQuote is the index of the next quotation mark that is not escaped, or the length of the data.
func nextQuote(data []byte, from int) int {
	for from < len(data) {
		offset := bytes.IndexByte(data[from:], '"')
		if offset < 0 {
			break
		}
		at := from + offset
		backslashes := offset - len(bytes.TrimRight(data[from:at], `\`))
		if backslashes%2 == 0 {
			return at
		}
		from = at + 1
	}
	return len(data)
}

// gear gives each byte the number that it adds to the rolling hash.
var gear = func() (table [256]uint64) {
	for value := range table {
		sum := sha256.Sum256([]byte{byte(value)})
		table[value] = binary.LittleEndian.Uint64(sum[:])
	}
	return table
}()

// firstPiece is the piece with which a section begins.
func firstPiece(section []byte) []byte {
	// Each step shifts the hash by one bit, so it covers this many bytes.
	const window = 64
	section = section[:min(len(section), maxPiece)]
	var hash uint64
	for i := minPiece - window; i < len(section); i++ {
		hash = hash<<1 + gear[section[i]]
		if i >= minPiece && hash>>(64-cutBits) == 0 {
			return section[:i]
		}
	}
	return section
}
