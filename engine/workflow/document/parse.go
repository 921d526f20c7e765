package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// MaxFileBytes is the most that Parse accepts. The limits are stated in docs/workflows.md.
const MaxFileBytes = 4 << 20

const (
	maxValues      = 500_000 // in one file, with aliases expanded
	maxValueStarts = 250_000 // in one file
)

// Document is one Kubernetes object. For an object read from a cluster, setting Object is enough.
type Document struct {
	APIVersion, Kind, Name string
	Object                 map[string]any

	file  *file
	place *place
}

// Root gives the node of the whole object.
func (d Document) Root() Node { return Node{Value: d.Object, file: d.file, place: d.place} }

// Problem makes an error that points at a path in the document, or as near to it as the document goes.
func (d Document) Problem(path Path, message string) Problem {
	n := d.Root().At(path)
	var r Report
	r.KeyErrorf(n, "%s", message)
	return r.problems[0]
}

// Parse reads every YAML or JSON document in data as kubectl would: by YAML 1.1, with a List giving its items.
// Empty documents are skipped. The error is a Problem.
func Parse(filename string, data []byte) ([]Document, error) {
	if len(data) > MaxFileBytes {
		return nil, Problem{File: filename, Message: fmt.Sprintf("larger than the limit of %d MiB; split the file", MaxFileBytes>>20)}
	}
	if countValueStarts(data) > maxValueStarts {
		return nil, Problem{File: filename, Message: fmt.Sprintf("more than %d keys, list items, commas and brackets; split the file", maxValueStarts)}
	}
	reader := yamlReader{file: &file{name: filename, lines: strings.Split(string(data), "\n")}}
	decoder := yaml.NewDecoder(bytes.NewReader(JSONAsYAML(data)))
	var documents []Document
	for {
		var root yaml.Node
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, syntaxProblem(reader.file, err)
		}
		value, place, err := reader.read(root.Content[0], 0)
		if err != nil {
			return nil, err
		}
		if documents, err = reader.collect(documents, Node{Value: value, file: reader.file, place: place}); err != nil {
			return nil, err
		}
	}
}

// countValueStarts counts the characters that can begin a value, even where they are only text. It bounds memory
// before parsing, since the YAML library builds a whole document at some hundred bytes for each value.
func countValueStarts(data []byte) int {
	count := 0
	for i, character := range data {
		switch character {
		case ',', '[', '{':
			count++
		case '-', ':', '?':
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] >= utf8.RuneSelf {
				count++
			}
		}
	}
	return count
}

var jsonOnlyEscape = regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w`)

// JSONAsYAML resolves the two escapes of JSON that YAML 1.1 lacks: \/, and a character in two UTF-16 halves.
// It leaves anything but JSON as it is.
func JSONAsYAML(data []byte) []byte {
	if !json.Valid(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		return data
	}
	return jsonOnlyEscape.ReplaceAllFunc(data, func(escape []byte) []byte {
		var character string
		if escape[1] == '\\' || json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil {
			return escape
		}
		return []byte(character)
	})
}

var yamlError = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)

var commonMistakes = []struct {
	pattern *regexp.Regexp
	// linesAbove is how far above the reported line the mistake may be.
	linesAbove int
	advice     string
}{
	{regexp.MustCompile(`(?m)^ *\t`), 0, "indent with spaces, not tabs"},
	{regexp.MustCompile(`\x{a0}`), 1, "replace the no-break space with a plain one"},
	{regexp.MustCompile("(?m)^```"), 0, "remove the ``` lines"},
	{regexp.MustCompile(`: +\[\]\w`), 0, `put quotes round a list type, as in "[]string"`},
	{regexp.MustCompile(`[:-] +[^"'#\n]*\$\{`), 0, `put quotes round a ${...} that holds ": " or stands inside {} or []`},
}

func syntaxProblem(src *file, err error) Problem {
	problem := Problem{File: src.name, Message: "not valid YAML: " + err.Error()}
	if match := yamlError.FindStringSubmatch(err.Error()); match != nil {
		problem.Line, _ = strconv.Atoi(match[1])
		problem.Message = "not valid YAML: " + match[2]
	}
	// The library may report the line where the enclosing value began, and reports no number for line 1.
	for _, cause := range commonMistakes {
		near := src.lines[min(max(problem.Line-1-cause.linesAbove, 0), len(src.lines)):min(problem.Line+1, len(src.lines))]
		if cause.pattern.MatchString(strings.Join(near, "\n")) {
			problem.Message += "; " + cause.advice
			break
		}
	}
	return problem
}
