package helm

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// Client fetches and renders charts. It starts no process and opens no connection until it is used.
type Client struct {
	// ReadsFolders lets a repository be a folder of this machine. A server leaves it off, since a Workflow's author must not read its files.
	ReadsFolders bool

	limits  limits
	pool    pool
	fetches fetches
}

var _ charts.Helm = (*Client)(nil)

// limits bound one job of a child process.
type limits struct {
	// Processor does not grow with the load on the machine, so a chart that passes it always will.
	Processor time.Duration
	// Elapsed includes the time that lookups take.
	Elapsed time.Duration
	Memory  uint64
}

// New returns a client, which must be closed.
func New() *Client { return newUntil(context.Background()) }

func newUntil(ctx context.Context) *Client {
	c := &Client{limits: limits{Processor: 30 * time.Second, Elapsed: 3 * time.Minute, Memory: 192 << 20}}
	c.fetches.ctx, c.fetches.cancel = context.WithCancel(ctx)
	return c
}

// Close ends the fetches and the idle child processes. A busy one ends with its render.
func (c *Client) Close() {
	c.fetches.cancel()
	c.pool.close()
}

// Render implements [charts.Helm].
func (c *Client) Render(ctx context.Context, request charts.Request) (charts.Rendering, error) {
	err := charts.CheckRelease(request.Release)
	if err != nil {
		return charts.Rendering{}, charts.Errorf(charts.InvalidValues, "%v", err)
	}
	values, err := separateSecrets(request.Values)
	if err != nil {
		return charts.Rendering{}, err
	}
	result, err := c.run(ctx, request.Namespace, request.Lookup, job{
		Task: taskRender, Archive: request.Archive, Values: values, Capabilities: request.Capabilities,
		Release: charts.Release{Name: request.Release, Namespace: request.Namespace, Revision: max(request.Revision, 1)},
		Upgrade: request.Upgrade, StandIns: request.StandIns, Replay: request.Replay,
	})
	return result.Release.Rendering, err
}

// ReadRelease implements [charts.Helm].
func (c *Client) ReadRelease(ctx context.Context, secret kube.Object, values charts.Values) (charts.Release, error) {
	separated, err := separateSecrets(values)
	if err != nil {
		return charts.Release{}, err
	}
	result, err := c.run(ctx, secret.Namespace, nil, job{Task: taskReadRelease, Secret: secret.Raw, Values: separated})
	if err != nil {
		return charts.Release{}, err
	}
	err = json.Unmarshal(result.JSON, &result.Release.Values)
	return result.Release, err
}

// WriteRelease implements [charts.Helm].
func (c *Client) WriteRelease(ctx context.Context, release charts.Release, archive []byte) ([]byte, error) {
	values, err := separateSecrets(release.Values)
	if err != nil {
		return nil, err
	}
	release.Values = nil
	result, err := c.run(ctx, release.Namespace, nil, job{Task: taskWriteRelease, Archive: archive, Release: release, Values: values})
	return result.JSON, err
}

// separateSecrets puts a stand-in in the place of each secret part, so that the child can render with either.
func separateSecrets(values charts.Values) (separatedValues, error) {
	separated := separatedValues{Prefix: "redacted" + strings.ToLower(rand.Text()[:10])}
	var walk func(value any) any
	walk = func(value any) any {
		switch value := value.(type) {
		case charts.Values:
			return walk(map[string]any(value))
		case map[string]any:
			fields := make(map[string]any, len(value))
			for key, field := range value {
				fields[key] = walk(field)
			}
			return fields
		case []any:
			items := make([]any, len(value))
			for i, item := range value {
				items[i] = walk(item)
			}
			return items
		case charts.SecretText:
			return separated.add(value)
		}
		return value
	}
	var err error
	separated.JSON, err = json.Marshal(walk(values))
	if err != nil {
		return separatedValues{}, fmt.Errorf("encoding a chart's values: %w", err)
	}
	return separated, nil
}
