package helm

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const annotationResourcePolicy = "helm.sh/resource-policy"

var errTooLarge = charts.Errorf(charts.OverLimit, "the chart renders to more than the limit of %d MiB; turn parts of it off, or split it", charts.MaxRenderedBytes>>20)

// parseFiles turns the output of templates into objects and hooks, each in Helm's order.
func parseFiles(files map[string]string) ([]charts.Object, []charts.Hook, error) {
	size := 0
	for _, text := range files {
		size += len(text)
	}
	if size > charts.MaxRenderedBytes {
		return nil, nil, errTooLarge
	}
	hookDocuments, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, nil, err
	}
	var objects []charts.Object
	for _, document := range documents {
		parsed, err := parseDocument(document.Name, document.Content)
		if err != nil {
			return nil, nil, err
		}
		objects = append(objects, parsed...)
	}
	hooks, err := parseHooks(hookDocuments)
	return objects, hooks, err
}

// parseHooks is given hooks in the order of their kinds, which decides between those of one weight and name.
func parseHooks(documents []*release.Hook) ([]charts.Hook, error) {
	slices.SortStableFunc(documents, func(a, b *release.Hook) int {
		return cmp.Or(cmp.Compare(a.Weight, b.Weight), cmp.Compare(a.Name, b.Name))
	})
	var hooks []charts.Hook
	for _, document := range documents {
		objects, err := parseDocument(document.Path, document.Manifest)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			hook := charts.Hook{Object: object, Weight: document.Weight, Events: convert[charts.Event](document.Events)}
			switch {
			case object.Kind.Kind == "CustomResourceDefinition":
			case len(document.DeletePolicies) == 0:
				hook.Delete = []charts.DeletePolicy{charts.BeforeCreation}
			default:
				hook.Delete = convert[charts.DeletePolicy](document.DeletePolicies)
			}
			hooks = append(hooks, hook)
		}
	}
	return hooks, nil
}

func convert[To, From ~string](words []From) []To {
	converted := make([]To, len(words))
	for i, word := range words {
		converted[i] = To(word)
	}
	return converted
}

// parseCRDs keeps the first of two with one name, as Helm does: subcharts often bring the same.
func parseCRDs(loaded *chart.Chart) ([]charts.Object, error) {
	files := loaded.CRDObjects()
	// Helm loads subcharts in the order of a map. A chart's own files stay ahead of its subcharts'.
	slices.SortStableFunc(files, func(a, b chart.CRD) int {
		return cmp.Compare(strings.TrimSuffix(a.Filename, a.Name), strings.TrimSuffix(b.Filename, b.Name))
	})
	var crds []charts.Object
	for _, file := range files {
		// Charts keep one beside their CRDs for those who apply them with kustomize. No cluster takes it.
		if strings.HasPrefix(path.Base(file.Name), "kustomization.") {
			continue
		}
		for _, document := range splitDocuments(string(file.File.Data)) {
			objects, err := parseDocument(file.Filename, document)
			if err != nil {
				return nil, err
			}
			for _, object := range objects {
				if !slices.ContainsFunc(crds, func(earlier charts.Object) bool { return earlier.Name == object.Name }) {
					crds = append(crds, object)
				}
			}
		}
	}
	return crds, nil
}

func splitDocuments(text string) []string {
	documents := releaseutil.SplitManifests(text)
	ordered := make([]string, len(documents))
	for i := range ordered {
		ordered[i] = documents[fmt.Sprint("manifest-", i)]
	}
	return ordered
}

// parseDocument gives no object for a document of comments, and several for a List.
func parseDocument(template, document string) ([]charts.Object, error) {
	// Helm ends each document with a newline, which a block scalar at its end takes in.
	manifest, err := yaml.YAMLToJSON([]byte(document + "\n"))
	if err != nil {
		return nil, fmt.Errorf("%s does not give valid YAML: %w", template, err)
	}
	tree, err := kube.Decode(manifest)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", template, err)
	}
	return flatten(template, tree)
}

func flatten(template string, tree any) ([]charts.Object, error) {
	if tree == nil {
		return nil, nil
	}
	kind := kube.TextAt(tree, "kind")
	items, hasItems := kube.MapAt(tree)["items"]
	if kind == "List" || (hasItems && strings.HasSuffix(kind, "List")) {
		var objects []charts.Object
		for _, item := range kube.ListAt(items) {
			more, err := flatten(template, item)
			if err != nil {
				return nil, err
			}
			objects = append(objects, more...)
		}
		return objects, nil
	}
	version, err := schema.ParseGroupVersion(kube.TextAt(tree, "apiVersion"))
	if err != nil || version.Version == "" || kind == "" {
		return nil, fmt.Errorf("%s gives a document without an apiVersion and a kind", template)
	}
	name := kube.Name{
		Kind:      kube.Kind{Group: version.Group, Version: version.Version, Kind: kind},
		Namespace: kube.TextAt(tree, "metadata", "namespace"),
		Name:      kube.TextAt(tree, "metadata", "name"),
	}
	if name.Name == "" {
		return nil, fmt.Errorf("%s gives a %s with no metadata.name; every object needs one, as text, and generateName will not do", template, kind)
	}
	policy := kube.TextAt(tree, "metadata", "annotations", annotationResourcePolicy)
	keep := strings.EqualFold(strings.TrimSpace(policy), "keep")
	return []charts.Object{{Name: name, Template: template, Manifest: kube.Encode(tree), Keep: keep}}, nil
}

// checkObjects refuses too much, and two objects of one name. Hooks of different events may share one.
func checkObjects(rendering charts.Rendering, namespace string) error {
	all := rendering.All()
	if len(all) > charts.MaxObjects {
		return charts.Errorf(charts.OverLimit, "the chart renders to %d objects, and the limit is %d; turn parts of it off, or split it", len(all), charts.MaxObjects)
	}
	size := 0
	for _, object := range all {
		size += len(object.Manifest)
	}
	if size > charts.MaxRenderedBytes {
		return errTooLarge
	}
	groups := map[charts.Event][]charts.Object{"": slices.Concat(rendering.CRDs, rendering.Objects)}
	for _, hook := range rendering.Hooks {
		for _, event := range slices.Compact(slices.Sorted(slices.Values(hook.Events))) {
			groups[event] = append(groups[event], hook.Object)
		}
	}
	for _, event := range slices.Sorted(maps.Keys(groups)) {
		templates := map[kube.Name]string{}
		for _, object := range groups[event] {
			name := object.Name
			name.Version, name.Namespace = "", cmp.Or(name.Namespace, namespace)
			if earlier, taken := templates[name]; taken {
				return fmt.Errorf("%s gives %s/%s, which %s has given already; change the value that names one of them", object.Template, name.Kind.Kind, name.Name, earlier)
			}
			templates[name] = object.Template
		}
	}
	return nil
}
