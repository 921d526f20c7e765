package authoring

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/engine/authoring/schemas"
	"github.com/reckon-dev/reckon/internal/charts"
)

// StarterChart is the chart that a new workflow wraps.
type StarterChart struct {
	// Source has a folder as it is from the working directory, and no repository for a chart that is to be copied.
	Source  charts.Source
	Archive []byte
}

// ErrUnfinished is wrapped by the error of a starter that was written, but whose chart needs values that could not be guessed.
var ErrUnfinished = errors.New("the chart does not render yet, so give it what it asks for under values in workflow.yaml")

var notInKind = regexp.MustCompile(`[^A-Za-z0-9]+`)

// KindFor makes a kind of a chart's name.
func KindFor(chart string) string {
	kind := ""
	for _, word := range notInKind.Split(strings.TrimLeft(chart, "0123456789"), -1) {
		kind += flect.Capitalize(word)
	}
	return cmp.Or(kind, "App")
}

// WriteChartStarter is [WriteStarter] for a workflow round a chart.
func WriteChartStarter(ctx context.Context, helm Helm, folder, kind, group string, chart StarterChart) ([]string, error) {
	if isChartFolder(folder) {
		return nil, fmt.Errorf("%s is the folder of a chart; name another folder", folder)
	}
	contents, err := helm.Contents(ctx, chart.Archive)
	if err != nil {
		return nil, err
	}
	known := schemas.Builtin()
	g := &guesser{helm: helm, contents: contents, request: charts.Request{
		Archive: chart.Archive, Release: madeUpName, Namespace: "default", Capabilities: capabilitiesOf(known), StandIns: true,
	}}
	rendering, unfinished := g.guess(ctx)
	if reason := charts.ReasonOf(unfinished); unfinished != nil && reason != charts.RenderFailed && reason != charts.InvalidValues && reason != charts.SecretExposed {
		return nil, unfinished
	}

	source := chart.Source
	var copied []File
	switch {
	case source.Repository == "":
		source.Repository = "./charts"
		copied = []File{{Name: filepath.Join("charts", source.Name+"-"+source.Version+".tgz"), Data: chart.Archive}}
	case charts.IsLocal(source.Repository):
		source.Repository, err = relativeFolder(folder, source.Repository)
		if err != nil {
			return nil, err
		}
	}
	values, err := yaml.Marshal(treeOf(g.fields, starterField.expression))
	if err != nil {
		return nil, err
	}
	find := func(role fieldRole) *starterField {
		index := slices.IndexFunc(g.fields, func(field starterField) bool { return field.role == role })
		if index < 0 {
			return nil
		}
		return &g.fields[index]
	}
	outside := slices.ContainsFunc(placed(rendering, g.request.Namespace, known), func(object charts.Object) bool { return object.Namespace != g.request.Namespace })
	outside = outside || g.looksOutside(ctx, known)
	files, err := starterFiles("chart-", kind, group, map[string]any{
		"Source": source, "IsLocal": charts.IsLocal(source.Repository), "OtherNamespaces": outside,
		"Keeps":   slices.ContainsFunc(rendering.All(), func(object charts.Object) bool { return object.Keep }),
		"Values":  strings.ReplaceAll(strings.TrimSpace(string(values)), "\n", "\n          "),
		"Fields":  g.having(func(field starterField) bool { return field.role != roleSecret }),
		"Secrets": g.having(func(field starterField) bool { return field.role == roleSecret }),
		"Given":   g.having(func(field starterField) bool { return field.role == roleRequired || field.role == roleAPIService }),
		"Changed": cmp.Or(find(roleReplicas), find(roleImageTag)), "ImageTag": find(roleImageTag),
	})
	if err != nil {
		return nil, err
	}
	paths, err := writeNew(folder, append(files, copied...))
	if err == nil && unfinished != nil {
		err = fmt.Errorf("%w: %w", ErrUnfinished, unfinished)
	}
	return paths, err
}

func relativeFolder(from, to string) (string, error) {
	from, err := filepath.Abs(from)
	if err != nil {
		return "", err
	}
	to, err = filepath.Abs(to)
	if err != nil {
		return "", err
	}
	relative, err := filepath.Rel(from, to)
	return asRepository(relative), err
}
