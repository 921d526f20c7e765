package helm

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	releaseSecretType = "helm.sh/release.v1"
	// maxSecretBytes is the API server's limit on a Secret's data.
	maxSecretBytes = 1 << 20
)

// sourceComment is how Helm's manifest names the template of each document.
var sourceComment = regexp.MustCompile(`^# Source: (.*)`)

// readRelease gives a release and, as JSON, its values.
func readRelease(work job) (charts.Release, []byte, error) {
	secret, err := kube.Parse(work.Secret)
	if err != nil {
		return charts.Release{}, nil, err
	}
	// No cause is given, since it may quote the release.
	unreadable := func(what string) error {
		return charts.Errorf(charts.InvalidRelease, "Secret/%s %s; see what `helm get manifest` makes of the release", secret.Name, what)
	}
	stored, err := decodeRelease(kube.SecretData(secret)["release"])
	if err != nil {
		return charts.Release{}, nil, unreadable("does not hold a release that can be read")
	}
	result := charts.Release{
		Name: stored.Name, Namespace: stored.Namespace, Revision: stored.Version,
		Status: stored.Info.Status.String(), Deployed: stored.Info.LastDeployed,
		Rendering: charts.Rendering{Chart: metadataOf(stored.Chart)},
	}
	for _, document := range splitDocuments(stored.Manifest) {
		template := "the release"
		if match := sourceComment.FindStringSubmatch(document); match != nil {
			template = match[1]
		}
		// The manifest has the newline that parsing adds.
		objects, err := parseDocument(template, strings.TrimSuffix(document, "\n"))
		if err != nil {
			return charts.Release{}, nil, unreadable("has an object that is not valid, or has no name")
		}
		result.Objects = append(result.Objects, objects...)
	}
	result.Hooks, err = parseHooks(stored.Hooks)
	if err != nil {
		return charts.Release{}, nil, unreadable("has a hook that is not valid, or has no name")
	}
	err = checkStoredSecrets(&result.Rendering, stored, work.Values.Secrets)
	if err != nil {
		return charts.Release{}, nil, err
	}
	return result, kube.Encode(stored.Config), checkObjects(result.Rendering, stored.Namespace)
}

func decodeRelease(encoded []byte) (*release.Release, error) {
	data, err := base64.StdEncoding.DecodeString(string(encoded))
	if err != nil {
		return nil, err
	}
	// Helm's oldest releases are not compressed.
	var text io.Reader = bytes.NewReader(data)
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		text = unzipped
	}
	stored := &release.Release{}
	err = json.NewDecoder(io.LimitReader(text, charts.MaxExpandedBytes)).Decode(stored)
	if err == nil && (stored.Info == nil || stored.Chart == nil || stored.Chart.Metadata == nil || slices.Contains(stored.Hooks, nil)) {
		return nil, errors.New("parts are missing")
	}
	return stored, err
}

// checkStoredSecrets does what [renderer.checkSecrets] does, for a rendering that cannot be repeated. So it takes
// any value of a Secret that the values do not explain for a generated one, and any that looks random for a password.
func checkStoredSecrets(rendering *charts.Rendering, stored *release.Release, given []string) error {
	plain := plainTexts(map[string]any{"given": stored.Config, "defaults": stored.Chart.Values})
	// known is the text that the chart has whatever it is given.
	known := []string{stored.Name, stored.Namespace, string(kube.Encode(stored.Chart.Values)), string(kube.Encode(stored.Chart.Metadata))}
	for _, template := range stored.Chart.Templates {
		known = append(known, string(template.Data))
	}
	var secrets []secretValue
	add := func(value string) {
		secret := withLines(value)
		secret.forms = slices.DeleteFunc(secret.forms, func(form string) bool {
			return slices.ContainsFunc(known, func(text string) bool { return strings.Contains(text, form) })
		})
		secrets = append(secrets, secret)
	}
	for _, value := range given {
		if len(value) >= shortestFound {
			add(value)
		}
	}
	objects := scan(rendering)
	for _, object := range objects {
		for _, value := range object.data {
			if value == "" || plain[value] {
				continue
			}
			object.Generated = true
			if looksRandom(value) {
				add(value)
			}
		}
	}
	exposed := exposures(objects, secrets)
	if len(exposed) > 0 {
		return exposed[0].refusal(objects, "a value from a Secret", secrets)
	}
	return nil
}

var oneWord = regexp.MustCompile(`^[A-Za-z0-9+/=]+$`)

// looksRandom is true of keys and of what randAlphaNum gives, and false of the names and addresses that Secrets also hold.
func looksRandom(value string) bool {
	mixed := strings.ToLower(value) != value && strings.ToUpper(value) != value
	isPassword := oneWord.MatchString(value) && ((mixed && len(value) >= shortestPassword) || len(value) >= shortestLine)
	return isPassword || strings.Contains(value, "PRIVATE KEY-----")
}

// writeRelease gives the manifest of a release's Secret.
func writeRelease(work job) ([]byte, error) {
	loaded, err := loadChart(work.Archive)
	if err != nil {
		return nil, err
	}
	values, err := work.Values.tree(nil)
	if err != nil {
		return nil, err
	}
	from := work.Release
	if from.Deployed.IsZero() {
		from.Deployed = time.Now()
	}
	stored := &release.Release{
		Name: from.Name, Namespace: from.Namespace, Version: max(from.Revision, 1), Chart: loaded, Config: values,
		ApplyMethod: string(release.ApplyMethodServerSideApply),
		Info: &release.Info{
			Status:      releasecommon.Status(cmp.Or(from.Status, charts.Deployed)),
			Description: "Handed back by Reckon", FirstDeployed: from.Deployed, LastDeployed: from.Deployed,
		},
	}
	var manifest strings.Builder
	for _, object := range from.Objects {
		fmt.Fprintf(&manifest, "---\n# Source: %s\n%s", object.Template, toYAML(object))
	}
	stored.Manifest = manifest.String()
	for _, hook := range from.Hooks {
		stored.Hooks = append(stored.Hooks, &release.Hook{
			Name: hook.Name.Name, Kind: hook.Kind.Kind, Path: hook.Template, Manifest: toYAML(hook.Object), Weight: hook.Weight,
			Events: convert[release.HookEvent](hook.Events), DeletePolicies: convert[release.HookDeletePolicy](hook.Delete),
		})
	}
	encoded, err := encodeRelease(stored)
	if err != nil {
		return nil, err
	}
	if len(encoded) > maxSecretBytes {
		return nil, charts.Errorf(charts.OverLimit, "release %s takes %d kB, and Helm keeps it in a Secret, which holds 1 MiB; Helm cannot manage this chart with these values", from.Name, len(encoded)/1000)
	}
	revision := strconv.Itoa(stored.Version)
	return json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Secret", "type": releaseSecretType,
		"metadata": map[string]any{
			"name": charts.ReleaseSecretName(from.Name, stored.Version), "namespace": from.Namespace,
			"labels": map[string]string{"owner": "helm", "name": from.Name, "status": stored.Info.Status.String(), "version": revision},
		},
		"data": map[string][]byte{"release": encoded},
	})
}

func toYAML(object charts.Object) string {
	text, err := yaml.JSONToYAML(object.Manifest)
	if err != nil {
		// JSON is YAML too.
		return string(object.Manifest) + "\n"
	}
	return string(text)
}

func encodeRelease(stored *release.Release) ([]byte, error) {
	var zipped bytes.Buffer
	writer, err := gzip.NewWriterLevel(&zipped, gzip.BestCompression)
	if err != nil {
		return nil, err
	}
	err = errors.Join(json.NewEncoder(writer).Encode(stored), writer.Close())
	return base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), err
}
