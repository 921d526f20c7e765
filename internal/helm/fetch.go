package helm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	fetchTime = 2 * time.Minute
	// sharedTime is how long a fetch serves others who ask for the same. It is short, since a tag can move.
	sharedTime = 5 * time.Second
	// maxChartFile bounds Chart.yaml, which is parsed outside a child process.
	maxChartFile = 1 << 20
	// versionsInMessage is how many are offered in place of one that does not exist.
	versionsInMessage = 5
)

// repository is one kind of place that holds charts.
type repository interface {
	// fetch may return an archive with another digest than the source's.
	fetch(ctx context.Context, source charts.Source) (charts.Archive, error)
	versions(ctx context.Context, source charts.Source) ([]string, error)
}

// fetches lets many instances that start at once share one download.
type fetches struct {
	ctx    context.Context
	cancel context.CancelFunc
	mutex  sync.Mutex
	shared map[fetchKey]*fetch
}

// fetchKey has the login, so that nobody gets a chart by another's right.
type fetchKey struct {
	source charts.Source
	login  [sha256.Size]byte
}

type fetch struct {
	done    chan struct{}
	archive charts.Archive
	err     error
}

// Fetch implements [charts.Helm].
func (c *Client) Fetch(ctx context.Context, source charts.Source, login map[string][]byte) (charts.Archive, error) {
	err := source.Check()
	if err != nil {
		return charts.Archive{}, charts.Errorf(charts.InvalidChart, "%v", err)
	}
	f, key := &c.fetches, fetchKey{source: source, login: sha256.Sum256(kube.Encode(login))}
	f.mutex.Lock()
	shared, started := f.shared[key]
	if !started {
		shared = &fetch{done: make(chan struct{})}
		if f.shared == nil {
			f.shared = map[fetchKey]*fetch{}
		}
		f.shared[key] = shared
		go c.fetchShared(key, shared, login)
	}
	f.mutex.Unlock()
	select {
	case <-shared.done:
		return shared.archive, shared.err
	case <-ctx.Done():
		return charts.Archive{}, ctx.Err()
	}
}

func (c *Client) fetchShared(key fetchKey, shared *fetch, login map[string][]byte) {
	defer close(shared.done)
	shared.archive, shared.err = c.fetchAndCheck(c.fetches.ctx, key.source, login)
	forget := func() {
		c.fetches.mutex.Lock()
		defer c.fetches.mutex.Unlock()
		delete(c.fetches.shared, key)
	}
	if shared.err != nil || charts.IsLocal(key.source.Repository) {
		forget()
	} else {
		time.AfterFunc(sharedTime, forget)
	}
}

func (c *Client) fetchAndCheck(ctx context.Context, source charts.Source, login map[string][]byte) (charts.Archive, error) {
	var fetched charts.Archive
	err := c.visit(ctx, source, login, func(ctx context.Context, place repository) (err error) {
		fetched, err = place.fetch(ctx, source)
		return err
	})
	if err != nil {
		return charts.Archive{}, err
	}
	fetched.Digest = charts.DigestOf(fetched.Data)
	if source.Digest != "" && source.Digest != fetched.Digest && source.Digest != fetched.ManifestDigest {
		return charts.Archive{}, charts.Errorf(charts.DigestMismatch, "%s has digest %s, and not the pinned %s; if the change is meant, change digest", source, fetched.Digest, source.Digest)
	}
	metadata, err := readMetadata(fetched.Data)
	if err != nil {
		return charts.Archive{}, charts.Errorf(charts.InvalidChart, "%s is not a chart's archive: %v", source, err)
	}
	if source.Digest != "" && !sameVersion(metadata.Version, source.Version) {
		return charts.Archive{}, charts.Errorf(charts.DigestMismatch, "the pinned digest is of version %.80s of %s, and not of %s; change version and digest together", metadata.Version, source.Name, source.Version)
	}
	return fetched, nil
}

// Newest gives the highest version of a chart that is not a pre-release, or else the highest.
func (c *Client) Newest(ctx context.Context, source charts.Source, login map[string][]byte) (string, error) {
	var versions []string
	err := c.visit(ctx, source, login, func(ctx context.Context, place repository) (err error) {
		versions, err = place.versions(ctx, source)
		return err
	})
	if err != nil {
		return "", err
	}
	versions = newestFirst(versions)
	if len(versions) == 0 {
		return "", noSuchVersion(source, nil)
	}
	stable := slices.IndexFunc(versions, func(version string) bool { return semver.MustParse(version).Prerelease() == "" })
	return versions[max(stable, 0)], nil
}

// visit gives a function the repository of a source, for a limited time.
func (c *Client) visit(ctx context.Context, source charts.Source, secret map[string][]byte, use func(context.Context, repository) error) error {
	if charts.IsLocal(source.Repository) {
		if !c.ReadsFolders {
			return charts.Errorf(charts.InvalidChart, "repository %s is a folder, which only lint, render, test, rbac and dev can read; publish the chart with `helm push`, and give that address", source.Repository)
		}
		return use(ctx, folder{})
	}
	remote, err := connect(source, secret)
	if err != nil {
		return err
	}
	defer remote.transport.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	if strings.HasPrefix(source.Repository, "oci://") {
		return remote.explain(source, use(ctx, registry{remote}))
	}
	return remote.explain(source, use(ctx, index{remote}))
}

func readMetadata(data []byte) (charts.Metadata, error) {
	files, err := archive.LoadArchiveFiles(bytes.NewReader(data))
	if err != nil {
		return charts.Metadata{}, err
	}
	for _, file := range files {
		if file.Name == "Chart.yaml" && len(file.Data) <= maxChartFile {
			var metadata charts.Metadata
			err = yaml.Unmarshal(file.Data, &metadata)
			return metadata, err
		}
	}
	return charts.Metadata{}, fmt.Errorf("it has no Chart.yaml of up to %d MiB", maxChartFile>>20)
}

func readArchive(body io.Reader, source charts.Source) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, charts.MaxArchiveBytes+1))
	if len(data) > charts.MaxArchiveBytes {
		return nil, archiveTooLarge(source)
	}
	return data, err
}

func archiveTooLarge(source charts.Source) error {
	return charts.Errorf(charts.OverLimit, "%s is larger than the limit of %d MiB; leave files out with .helmignore", source, charts.MaxArchiveBytes>>20)
}

// sameVersion lets 1.2.3 stand for v1.2.3, as Helm does.
func sameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }

// newestFirst drops what is not an exact version, such as a signature's tag.
func newestFirst(versions []string) []string {
	versions = slices.DeleteFunc(slices.Clone(versions), func(version string) bool {
		_, err := semver.NewVersion(version)
		return err != nil || charts.CheckVersion(version) != nil
	})
	slices.SortFunc(versions, func(a, b string) int { return semver.MustParse(b).Compare(semver.MustParse(a)) })
	return slices.Compact(versions)
}

func noSuchVersion(source charts.Source, versions []string) error {
	versions = newestFirst(versions)
	if len(versions) == 0 {
		return charts.Errorf(charts.NotFound, "%s has no chart %s; check repository and name", source.Repository, source.Name)
	}
	return charts.Errorf(charts.NotFound, "%s has no version %s of %s; its newest are %s", source.Repository, source.Version, source.Name,
		strings.Join(versions[:min(len(versions), versionsInMessage)], ", "))
}
