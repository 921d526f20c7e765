package helm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

// defaultKubeVersion is what `helm template` of this SDK assumes. Helm's own default is 1.20 in a test binary.
const defaultKubeVersion = "v1.37.0"

// renderer does one job. That may take several passes, since what is secret is found by rendering without it.
type renderer struct {
	job
	lookups lookups
	now     time.Time
}

// pass says how one run of the templates differs from the real one.
type pass struct {
	// hidden are the secret values, given or looked up, that are replaced by stand-ins.
	hidden []string
	chance *chance
	// control marks a pass that is only compared with the real one.
	control bool
}

// output is what a pass gives.
type output struct {
	charts.Rendering
	// values are those that the templates saw, with the chart's defaults.
	values map[string]any
	hashed checksums
}

func render(work job, lookup func(kube.Name) ([]byte, error)) (charts.Rendering, error) {
	err := work.Values.refuseTemplates()
	if err != nil {
		return charts.Rendering{}, err
	}
	r := &renderer{job: work, lookups: lookups{ask: lookup}, now: time.Now()}
	drawn := &chance{standIns: work.StandIns, replay: work.Replay}
	result, err := r.run(pass{chance: drawn})
	if err != nil {
		return charts.Rendering{}, r.withoutSecrets(err)
	}
	result.Draws, result.Keys = drawn.texts, drawn.keys
	err = r.checkSecrets(&result, drawn)
	return result.Rendering, err
}

// run follows Helm's install action, which cannot be imported without all of kubectl.
func (r *renderer) run(p pass) (output, error) {
	// Processing the dependencies changes a chart, so each pass loads its own.
	loaded, err := loadChart(r.Archive)
	if err != nil {
		return output{}, err
	}
	values, err := r.Values.tree(p.hidden)
	if err != nil {
		return output{}, err
	}
	err = chartutil.ProcessDependencies(loaded, values)
	if err != nil {
		return output{}, err
	}
	result := output{Rendering: charts.Rendering{Chart: metadataOf(loaded)}}
	if !p.control {
		result.CRDs, err = parseCRDs(loaded)
		if err != nil {
			return output{}, err
		}
		r.Capabilities.APIVersions = withCRDs(r.Capabilities.APIVersions, result.CRDs)
	}
	capabilities, err := capabilitiesFor(loaded, r.Capabilities)
	if err != nil {
		return output{}, err
	}
	release := common.ReleaseOptions{Name: r.Release.Name, Namespace: r.Release.Namespace, Revision: r.Release.Revision, IsInstall: !r.Upgrade, IsUpgrade: r.Upgrade}
	top, err := valuesutil.ToRenderValuesWithSchemaValidation(loaded, values, release, capabilities, true)
	if err != nil {
		return output{}, err
	}
	result.values, _ = top["Values"].(common.Values)
	if !p.control {
		err = checkSchemas(loaded, result.values, r.Values.Secrets)
		if err != nil {
			return output{}, err
		}
		// Templates can change the values, and put secrets there.
		r.lookups.plain = plainTexts(result.values)
	}
	functions := p.chance.functions(r.now)
	functions["lookup"] = r.lookups.function(p.hidden, r.Values.Prefix)
	result.hashed.record(functions)
	files, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(context.Background(), loaded, top)
	if err != nil {
		return output{}, err
	}
	// Notes are rendered because charts check their values there, and dropped because they quote them.
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	result.Objects, result.Hooks, err = parseFiles(files)
	if err != nil {
		return output{}, err
	}
	return result, checkObjects(result.Rendering, r.Release.Namespace)
}

func loadChart(archive []byte) (*chart.Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, charts.Errorf(charts.InvalidChart, "the archive is not a chart that Helm can load: %v", err)
	}
	metadata := loaded.Metadata
	if metadata.APIVersion != chart.APIVersionV1 && metadata.APIVersion != chart.APIVersionV2 {
		return nil, charts.Errorf(charts.InvalidChart, "chart %s has apiVersion %s; only v1 and v2 can be rendered", metadata.Name, metadata.APIVersion)
	}
	if metadata.Type == "library" {
		return nil, charts.Errorf(charts.InvalidChart, "%s is a library chart, which cannot be installed; name a chart that uses it", metadata.Name)
	}
	for _, wanted := range metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(present *chart.Chart) bool { return present.Name() == wanted.Name }) {
			return nil, charts.Errorf(charts.InvalidChart, "chart %s depends on %s, which is not in its charts/ folder; run `helm dependency build` before packaging it", metadata.Name, wanted.Name)
		}
	}
	return loaded, nil
}

func metadataOf(loaded *chart.Chart) charts.Metadata {
	return charts.Metadata{Name: loaded.Metadata.Name, Version: loaded.Metadata.Version, AppVersion: loaded.Metadata.AppVersion}
}

func capabilitiesFor(loaded *chart.Chart, given charts.Capabilities) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(cmp.Or(given.KubeVersion, defaultKubeVersion))
	if err != nil {
		return nil, errors.New("the cluster's version cannot be read: " + err.Error())
	}
	wanted := loaded.Metadata.KubeVersion
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return nil, charts.Errorf(charts.InvalidChart, "chart %s %s needs Kubernetes %s, and this is %s; choose another version of the chart", loaded.Name(), loaded.Metadata.Version, wanted, version.Version)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	if len(given.APIVersions) > 0 {
		capabilities.APIVersions = given.APIVersions
	}
	return capabilities, nil
}

// withCRDs adds what a cluster will serve once it has the CRDs, since Helm applies them before it asks.
func withCRDs(versions []string, crds []charts.Object) []string {
	if len(versions) == 0 {
		return nil
	}
	for _, crd := range crds {
		spec, _ := kube.Decode(kube.Object{Raw: crd.Manifest}.Member("spec"))
		for _, version := range kube.ListAt(spec, "versions") {
			if kube.ValueAt(version, "served") == true {
				apiVersion := kube.TextAt(spec, "group") + "/" + kube.TextAt(version, "name")
				versions = append(versions, apiVersion, apiVersion+"/"+kube.TextAt(spec, "names", "kind"))
			}
		}
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}
