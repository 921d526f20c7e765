package helm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"os"
	"path/filepath"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/reckon-dev/reckon/internal/charts"
)

// folder is a repository on this machine, which holds NAME/, NAME-VERSION.tgz or NAME.tgz.
type folder struct{}

func (f folder) fetch(ctx context.Context, source charts.Source) (charts.Archive, error) {
	for _, path := range f.candidates(source) {
		data, metadata, err := ReadLocal(path)
		if err != nil {
			return charts.Archive{}, err
		}
		if sameVersion(metadata.Version, source.Version) {
			return charts.Archive{Data: data}, nil
		}
	}
	versions, _ := f.versions(ctx, source) // They only add to the message.
	return charts.Archive{}, noSuchVersion(source, versions)
}

func (f folder) versions(_ context.Context, source charts.Source) ([]string, error) {
	source.Version = "*"
	var versions []string
	for _, path := range f.candidates(source) {
		_, metadata, err := ReadLocal(path)
		if err == nil && (metadata.Name == source.Name || filepath.Base(path) == source.Name || filepath.Base(path) == source.Name+".tgz") {
			versions = append(versions, metadata.Version)
		}
	}
	return versions, nil
}

// candidates are the files and folders that may be the chart. The version may be a pattern.
func (folder) candidates(source charts.Source) []string {
	listed, _ := os.ReadDir(source.Repository) // A folder that cannot be read has no charts.
	var paths []string
	for _, pattern := range []string{source.Name, source.Name + "-" + source.Version + ".tgz", source.Name + ".tgz"} {
		for _, entry := range listed {
			if matches, _ := filepath.Match(pattern, entry.Name()); matches {
				paths = append(paths, filepath.Join(source.Repository, entry.Name()))
			}
		}
	}
	return paths
}

// ReadLocal reads a chart's archive, or packages its folder. The same files always give the same archive.
func ReadLocal(path string) ([]byte, charts.Metadata, error) {
	data, err := readOrPackage(path)
	var metadata charts.Metadata
	if err == nil {
		metadata, err = readMetadata(data)
	}
	if err != nil && charts.ReasonOf(err) == "" {
		err = charts.Errorf(charts.InvalidChart, "%s is not a chart: %v", path, err)
	}
	return data, metadata, err
}

func readOrPackage(path string) ([]byte, error) {
	source := charts.Source{Repository: filepath.Dir(path), Name: filepath.Base(path)}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return readArchive(file, source)
	}
	// The loader keeps to .helmignore, and lists the files in order.
	loaded, err := loader.LoadDir(path)
	if err != nil {
		return nil, err
	}
	var packaged bytes.Buffer
	zipped := gzip.NewWriter(&packaged)
	files := tar.NewWriter(zipped)
	for _, file := range loaded.Raw {
		err = files.WriteHeader(&tar.Header{Name: loaded.Name() + "/" + file.Name, Mode: 0o644, Size: int64(len(file.Data))})
		if err == nil {
			_, err = files.Write(file.Data)
		}
		if err != nil {
			return nil, err
		}
	}
	err = errors.Join(files.Close(), zipped.Close())
	if err != nil {
		return nil, err
	}
	return readArchive(&packaged, source)
}
