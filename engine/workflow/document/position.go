package document

import (
	"strings"
	"unicode/utf8"
)

type position struct{ line, column int }

// place holds the positions of a value and of everything in it. It is nil for a value that came from no file.
type place struct {
	at, keyAt position
	// writtenKey is set if the key is not read as it was written.
	writtenKey string
	fields     map[string]*place
	items      []*place
}

func (p *place) value() position {
	if p == nil {
		return position{}
	}
	return p.at
}

func (p *place) key() position {
	if p == nil || p.keyAt.line == 0 {
		return p.value()
	}
	return p.keyAt
}

// Field falls back on the object's own position, which is where a missing field is reported.
func (p *place) field(name string) *place {
	if p == nil {
		return nil
	}
	if child, ok := p.fields[name]; ok {
		return child
	}
	return &place{at: p.key()}
}

func (p *place) item(i int) *place {
	if p == nil || i >= len(p.items) {
		return p
	}
	return p.items[i]
}

type file struct {
	name  string
	lines []string
}

// within finds the position of text[offset], where text is part of a scalar that begins at start and spans about
// the given number of lines. If escapes or folding hide the text, it gives start.
func (f *file) within(start position, lines int, text string, offset int) position {
	if f == nil || start.line == 0 || offset > len(text) {
		return start
	}
	from := strings.LastIndexByte(text[:offset], '\n') + 1
	wanted, _, _ := strings.Cut(text[from:], "\n")
	for n := start.line; n <= min(start.line+lines, len(f.lines)); n++ {
		line, skipped := f.lines[n-1], 0
		if runes := []rune(line); n == start.line && start.column <= len(runes) {
			skipped = len(string(runes[:start.column-1]))
		}
		if i := strings.Index(line[skipped:], wanted); i >= 0 {
			return position{n, utf8.RuneCountInString(line[:skipped+i+offset-from]) + 1}
		}
	}
	return start
}
