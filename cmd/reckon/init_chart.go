package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/reckon-dev/reckon/engine/authoring"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm"
)

// findChart gets the chart that --chart names.
func findChart(ctx context.Context, client *helm.Repeatable, reference string) (authoring.StarterChart, error) {
	if !strings.Contains(reference, "://") {
		return findLocalChart(reference)
	}
	source, err := charts.ParseReference(reference)
	if err != nil {
		return authoring.StarterChart{}, fmt.Errorf("--chart: %w", err)
	}
	if source.Version == "" && source.Digest != "" {
		return authoring.StarterChart{}, errors.New("--chart: give the version too, as in NAME:1.2.3@sha256:DIGEST")
	}
	if source.Version == "" {
		source.Version, err = client.Newest(ctx, source, nil)
	}
	var archive charts.Archive
	if err == nil {
		archive, err = client.Fetch(ctx, source, nil)
	}
	if charts.ReasonOf(err) == charts.Denied {
		err = fmt.Errorf("%w\ninit uses no login: for a private chart, run `helm pull` and give --chart the archive", err)
	}
	return authoring.StarterChart{Source: source, Archive: archive.Data}, err
}

func findLocalChart(path string) (authoring.StarterChart, error) {
	info, err := os.Stat(path)
	if err != nil {
		return authoring.StarterChart{}, fmt.Errorf("--chart: there is no folder or archive %s; for a repository, write its address, as in https://charts.example.com/NAME", path)
	}
	archive, metadata, err := helm.ReadLocal(path)
	if err != nil {
		return authoring.StarterChart{}, err
	}
	source := charts.Source{Name: metadata.Name, Version: metadata.Version}
	err = errors.Join(charts.CheckName(source.Name), charts.CheckVersion(source.Version))
	if err != nil {
		return authoring.StarterChart{}, fmt.Errorf("Chart.yaml of %s: %w", path, err) //nolint:staticcheck // it starts with a file's name
	}
	// A folder is used where it is, so that edits of it show.
	absolute, err := filepath.Abs(path)
	if err == nil && info.IsDir() && charts.CheckName(filepath.Base(absolute)) == nil {
		source.Repository, source.Name = filepath.Dir(absolute), filepath.Base(absolute)
	}
	return authoring.StarterChart{Source: source, Archive: archive}, err
}
