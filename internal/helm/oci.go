package helm

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/reckon-dev/reckon/internal/charts"
)

const (
	chartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// legacyChartLayer is what Helm pushed before 3.7.
	legacyChartLayer = "application/tar+gzip"
	maxManifestBytes = 4 << 20
	maxTags          = 100_000
)

// registry is an OCI registry.
type registry struct{ *connection }

func (r registry) fetch(ctx context.Context, source charts.Source) (charts.Archive, error) {
	var fetched charts.Archive
	err := r.open(source, func(repository *remote.Repository) (err error) {
		// A tag cannot hold a plus.
		fetched, err = pull(ctx, repository, strings.ReplaceAll(source.Version, "+", "_"), source)
		moved := err == nil && source.Digest != fetched.ManifestDigest && source.Digest != charts.DigestOf(fetched.Data)
		if source.Digest == "" || (!moved && !errors.Is(err, errdef.ErrNotFound)) {
			return err
		}
		// The tag has moved or gone, but the registry may still have what is pinned.
		pinned, pinnedErr := pull(ctx, repository, source.Digest, source)
		if pinnedErr == nil {
			fetched, err = pinned, nil
		}
		return err
	})
	if errors.Is(err, errdef.ErrNotFound) {
		versions, _ := r.versions(ctx, source) // They only add to the message.
		return charts.Archive{}, noSuchVersion(source, versions)
	}
	return fetched, err
}

func (r registry) versions(ctx context.Context, source charts.Source) ([]string, error) {
	var versions []string
	err := r.open(source, func(repository *remote.Repository) error {
		return repository.Tags(ctx, "", func(tags []string) error {
			for _, tag := range tags {
				versions = append(versions, strings.ReplaceAll(tag, "_", "+"))
			}
			if len(versions) > maxTags {
				return charts.Errorf(charts.OverLimit, "%s has more than %d tags; name a version", source, maxTags)
			}
			return nil
		})
	})
	return versions, err
}

// open calls a function with a chart's repository. Like Docker, it tries again without TLS for a registry on this machine.
func (r registry) open(source charts.Source, use func(*remote.Repository) error) error {
	address, err := url.Parse(source.Repository)
	if err != nil {
		return err
	}
	repository, err := remote.NewRepository(address.Host + path.Join("/", address.Path, source.Name))
	if err != nil {
		return charts.Errorf(charts.InvalidChart, "%s is no name in a registry, which allows only small letters, digits, dots and dashes, and no tag; the version goes in version", source)
	}
	client := &auth.Client{Client: &http.Client{Transport: r.connection}, Cache: auth.NewCache()}
	if r.login.isHome(address) {
		client.Credential = auth.StaticCredential(address.Host, r.login.Credential)
	}
	repository.Client = client
	err = use(repository)
	if isPlainHTTP(err) && isLoopback(address) {
		repository.PlainHTTP, r.plainHTTP = true, true
		err = use(repository)
	}
	if errors.Is(err, auth.ErrBasicCredentialNotFound) {
		return statusError(http.StatusUnauthorized)
	}
	return err
}

func pull(ctx context.Context, repository *remote.Repository, reference string, source charts.Source) (charts.Archive, error) {
	described, body, err := repository.FetchReference(ctx, reference)
	if err != nil {
		return charts.Archive{}, err
	}
	defer body.Close()
	notAChart := charts.Errorf(charts.InvalidChart, "%s is not a chart, but perhaps an image; check repository and name", source)
	if described.Size > maxManifestBytes {
		return charts.Archive{}, notAChart
	}
	// This and FetchAll check the size and digest of what they read.
	text, err := content.ReadAll(body, described)
	if err != nil {
		return charts.Archive{}, err
	}
	var manifest ocispec.Manifest
	err = json.Unmarshal(text, &manifest)
	layer := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool {
		return layer.MediaType == chartLayer || layer.MediaType == legacyChartLayer
	})
	if err != nil || layer < 0 {
		return charts.Archive{}, notAChart
	}
	if manifest.Layers[layer].Size > charts.MaxArchiveBytes {
		return charts.Archive{}, archiveTooLarge(source)
	}
	data, err := content.FetchAll(ctx, repository.Blobs(), manifest.Layers[layer])
	return charts.Archive{Data: data, ManifestDigest: charts.DigestOf(text)}, err
}
