package helmtest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Corpus names the real charts that are kept beside the repository, and skips the test if there are none.
func Corpus(t testing.TB) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(corpusFolder(t), "*.tgz"))
	must(t, err)
	for i, path := range paths {
		paths[i] = strings.TrimSuffix(filepath.Base(path), ".tgz")
	}
	return paths
}

// FromCorpus gives the archive of one of them.
func FromCorpus(t testing.TB, name string) []byte {
	t.Helper()
	archive, err := os.ReadFile(filepath.Join(corpusFolder(t), name+".tgz"))
	must(t, err)
	return archive
}

func corpusFolder(t testing.TB) string {
	t.Helper()
	folder, err := os.Getwd()
	must(t, err)
	for ; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		corpus := filepath.Join(folder, "shared", "corpus", "charts")
		_, err := os.Stat(corpus)
		if err == nil {
			return corpus
		}
	}
	t.Skip("there is no corpus of charts beside the repository")
	return ""
}
