package authoring

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// File is the content of one input.
type File struct {
	Name string
	Data []byte
}

// ReadFiles reads each path once. "-" is stdin, and a folder gives the YAML and JSON files under it,
// less hidden ones, those of charts and the schemas that editors use.
func ReadFiles(paths []string, stdin io.Reader) ([]File, error) {
	var files []File
	seen := map[string]bool{}
	for _, path := range paths {
		names, err := expand(path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if seen[filepath.Clean(name)] {
				continue
			}
			seen[filepath.Clean(name)] = true
			file, err := readFile(name, stdin)
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func expand(path string) ([]string, error) {
	if info, err := os.Stat(path); path == "-" || err != nil || !info.IsDir() {
		return []string{path}, nil // opening it will say what is wrong
	}
	if isChartFolder(path) {
		return nil, fmt.Errorf("%s is a chart, and no Workflow; wrap it in one with `reckon init --chart %[1]s`", path)
	}
	var names []string
	err := fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("reading %s: %w", path, err)
		}
		switch hidden := name != "." && strings.HasPrefix(entry.Name(), "."); {
		case entry.IsDir() && (hidden || isChartFolder(filepath.Join(path, name))):
			return fs.SkipDir
		case strings.HasSuffix(name, ".schema.json"):
		case !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			names = append(names, filepath.Join(path, name))
		}
		return nil
	})
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file", path)
	}
	return names, err
}

func readFile(name string, from io.Reader) (File, error) {
	if name == "-" {
		name = "<stdin>"
	} else {
		opened, err := os.Open(name)
		if err != nil {
			return File{}, err
		}
		defer opened.Close()
		from = opened
	}
	// One byte more than the limit is enough for the parser to refuse.
	data, err := io.ReadAll(io.LimitReader(from, document.MaxFileBytes+1))
	if len(data) <= document.MaxFileBytes {
		// Files that were joined have a byte-order mark each, which YAML allows and the library takes for text.
		data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))
	}
	return File{Name: name, Data: data}, err
}

// Parse gives the documents of all the files that can be parsed, and a problem for each of the others.
// A folder of charts is then good from the working directory.
func Parse(files []File) ([]document.Document, document.Problems) {
	var documents []document.Document
	var problems document.Problems
	for _, file := range files {
		parsed, err := document.Parse(file.Name, file.Data)
		if problem, ok := errors.AsType[document.Problem](err); ok {
			problems = append(problems, problem)
		}
		locateCharts(file.Name, parsed)
		documents = append(documents, parsed...)
	}
	return documents, problems
}
