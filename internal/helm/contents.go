package helm

import (
	"context"
	"encoding/json"
	"path"

	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"

	"github.com/reckon-dev/reckon/internal/charts"
)

// Contents reads a chart's archive.
func (c *Client) Contents(ctx context.Context, archive []byte) (charts.Contents, error) {
	result, err := c.run(ctx, "", nil, job{Task: taskReadContents, Archive: archive})
	if err != nil {
		return charts.Contents{}, err
	}
	var contents charts.Contents
	err = json.Unmarshal(result.JSON, &contents)
	return contents, err
}

func readContents(work job) ([]byte, error) {
	loaded, err := loadChart(work.Archive)
	if err != nil {
		return nil, err
	}
	// Unlike coalescing, merging keeps the keys whose default is null.
	defaults, err := valuesutil.MergeValues(loaded, nil)
	if err != nil {
		return nil, err
	}
	contents := charts.Contents{Metadata: metadataOf(loaded), Defaults: defaults, Templates: map[string]string{}}
	for _, template := range loaded.Templates {
		contents.Templates[path.Join(loaded.Name(), template.Name)] = string(template.Data)
	}
	return json.Marshal(contents)
}
