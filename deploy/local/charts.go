package local

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// chartFiles lists the files of the local charts that some files name, with their sizes and times.
func chartFiles(files []authoring.File) string {
	documents, _ := authoring.Parse(slices.DeleteFunc(slices.Clone(files), func(file authoring.File) bool {
		return !bytes.Contains(file.Data, []byte("repository"))
	}))
	var listing strings.Builder
	for _, doc := range documents {
		for _, chart := range authoring.LocalCharts(doc) {
			folder := kube.TextAt(chart, "repository")
			entries, _ := os.ReadDir(folder) // Lint reports a chart that is missing.
			for _, entry := range entries {
				if strings.HasPrefix(entry.Name(), kube.TextAt(chart, "name")) {
					listFiles(&listing, filepath.Join(folder, entry.Name()))
				}
			}
		}
	}
	return listing.String()
}

func listFiles(w io.Writer, root string) {
	// The dot follows a link to a folder.
	info, err := os.Stat(root)
	if err == nil && info.IsDir() {
		root += "/."
	}
	_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.IsDir() && info.Name() == ".git" {
			return filepath.SkipDir
		}
		if err == nil && !info.IsDir() {
			fmt.Fprintln(w, path, info.Size(), info.ModTime().UnixNano())
		}
		return nil
	})
}

// PinLocalCharts makes documents as reckon dev applies them. Each local chart gets its digest, so that an edit
// of it is a new revision, and a path that is good from anywhere.
func PinLocalCharts(ctx context.Context, helm charts.Helm, documents []document.Document) {
	for _, doc := range documents {
		for _, chart := range authoring.LocalCharts(doc) {
			folder, err := filepath.Abs(kube.TextAt(chart, "repository"))
			if err != nil {
				continue
			}
			chart["repository"] = folder
			// This fails for a version that is an expression, which may stand for several charts.
			archive, err := helm.Fetch(ctx, charts.Source{Repository: folder, Name: kube.TextAt(chart, "name"), Version: kube.TextAt(chart, "version")}, nil)
			if err == nil && chart["digest"] == nil {
				chart["digest"] = archive.Digest
			}
		}
	}
}
