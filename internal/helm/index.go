package helm

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/internal/charts"
)

const (
	maxIndexBytes = 64 << 20
	// maxParsedBytes bounds the YAML that is parsed at once, which takes some forty times its size in memory.
	maxParsedBytes = 2 << 20
)

// index is a repository that is served over HTTP, with an index.yaml.
type index struct{ *connection }

// indexEntry is one version of a chart.
type indexEntry struct {
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

func (x index) fetch(ctx context.Context, source charts.Source) (charts.Archive, error) {
	text, err := x.read(ctx, source)
	if err != nil {
		return charts.Archive{}, err
	}
	entries, err := entriesOf(text, source, strings.TrimPrefix(source.Version, "v"))
	if err != nil {
		return charts.Archive{}, err
	}
	for _, entry := range entries {
		if sameVersion(entry.Version, source.Version) && len(entry.URLs) > 0 {
			return x.download(ctx, source, entry)
		}
	}
	versions, _ := versionsIn(text, source) // They only add to the message.
	return charts.Archive{}, noSuchVersion(source, versions)
}

func (x index) versions(ctx context.Context, source charts.Source) ([]string, error) {
	text, err := x.read(ctx, source)
	if err != nil {
		return nil, err
	}
	return versionsIn(text, source)
}

func (x index) read(ctx context.Context, source charts.Source) ([]byte, error) {
	body, err := x.get(ctx, x.login.home.JoinPath("index.yaml"), nil)
	if statusOf(err) == http.StatusNotFound {
		return nil, charts.Errorf(charts.NotFound, "%s has no index.yaml; give the address that `helm repo add` takes, or oci:// for a registry", source.Repository)
	}
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxIndexBytes+1))
	if len(text) > maxIndexBytes {
		return nil, charts.Errorf(charts.OverLimit, "the index of %s is larger than the limit of %d MiB; take the chart from a registry", source.Repository, maxIndexBytes>>20)
	}
	return text, err
}

func (x index) download(ctx context.Context, source charts.Source, entry indexEntry) (charts.Archive, error) {
	address, err := x.login.home.JoinPath("index.yaml").Parse(entry.URLs[0])
	if err != nil || (address.Scheme != "https" && address.Scheme != "http" && address.Scheme != "oci") {
		return charts.Archive{}, charts.Errorf(charts.InvalidChart, "the index gives no address that can be used for %s; have it made again with `helm repo index`", source)
	}
	if address.Scheme == "oci" {
		folder, reference := path.Split(address.Path)
		source.Repository = "oci://" + address.Host + path.Clean("/"+folder)
		source.Name, source.Version = strings.Split(reference, ":")[0], entry.Version
		return registry(x).fetch(ctx, source)
	}
	// Otherwise Go would unpack an archive that a server labels as compressed.
	body, err := x.get(ctx, address, http.Header{"Accept-Encoding": {"identity"}})
	if err != nil {
		return charts.Archive{}, err
	}
	defer body.Close()
	data, err := readArchive(body, source)
	if err != nil {
		return charts.Archive{}, err
	}
	listed := "sha256:" + strings.TrimPrefix(strings.ToLower(entry.Digest), "sha256:")
	if source.Digest == "" && charts.CheckDigest(listed) == nil && listed != charts.DigestOf(data) {
		return charts.Archive{}, charts.Errorf(charts.DigestMismatch, "%s has digest %s, but its index says %s; have the index made again, or pin the one that you trust with digest", source, charts.DigestOf(data), listed)
	}
	return charts.Archive{Data: data}, nil
}

func (x index) get(ctx context.Context, address *url.URL, header http.Header) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header
	}
	response, err := (&http.Client{Transport: x}).Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		response.Body.Close()
		return nil, statusError(response.StatusCode)
	}
	return response.Body, nil
}

// RoundTrip adds the login to each request for the repository's own host, so that no redirect carries it elsewhere.
func (x index) RoundTrip(request *http.Request) (*http.Response, error) {
	if x.login.Password != "" && x.login.isHome(request.URL) {
		request = request.Clone(request.Context())
		request.SetBasicAuth(x.login.Username, x.login.Password)
	}
	return x.connection.RoundTrip(request)
}

func versionsIn(text []byte, source charts.Source) ([]string, error) {
	entries, err := entriesOf(text, source, "")
	versions := make([]string, len(entries))
	for i, entry := range entries {
		versions[i] = entry.Version
	}
	return versions, err
}

// entriesOf gives at least those entries of a chart that have a word in them.
func entriesOf(text []byte, source charts.Source, word string) ([]indexEntry, error) {
	unreadable := charts.Errorf(charts.InvalidChart, "index.yaml of %s is not an index of charts; give the address that `helm repo add` takes", source.Repository)
	isJSON := json.Valid(text)
	if isJSON || len(text) <= maxParsedBytes {
		var whole struct {
			Entries map[string][]indexEntry `json:"entries"`
		}
		var err error
		if isJSON {
			err = json.Unmarshal(text, &whole)
		} else {
			err = yaml.Unmarshal(text, &whole)
		}
		if err != nil || whole.Entries == nil {
			return nil, unreadable
		}
		return whole.Entries[source.Name], nil
	}
	var entries []indexEntry
	for _, item := range itemsOf(text, source.Name) {
		if !bytes.Contains(item, []byte(word)) {
			continue
		}
		var one []indexEntry
		if len(item) > maxParsedBytes || yaml.Unmarshal(item, &one) != nil {
			return nil, unreadable
		}
		entries = append(entries, one...)
	}
	return entries, nil
}

// itemsOf cuts the list under entries.NAME out of block-style YAML by indentation alone, each item as a list of one.
func itemsOf(text []byte, name string) [][]byte {
	var items [][]byte
	inEntries, inChart := false, false
	keyIndent, itemIndent := -1, -1
	for line := range bytes.Lines(text) {
		content := string(bytes.TrimSpace(line))
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		isItem := content == "-" || strings.HasPrefix(content, "- ")
		switch {
		case content == "" || content[0] == '#':
		case indent == 0:
			inEntries, inChart = content == "entries:", false
		case inEntries && !isItem && (keyIndent < 0 || indent <= keyIndent):
			keyIndent, inChart = indent, strings.Trim(strings.TrimSuffix(content, ":"), `"'`) == name
		case inChart && isItem && (itemIndent < 0 || indent == itemIndent):
			itemIndent, items = indent, append(items, nil)
		}
		if inChart && len(items) > 0 {
			items[len(items)-1] = append(items[len(items)-1], line...)
		}
	}
	return items
}
