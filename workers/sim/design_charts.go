package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	aChart resourceSort = "release"
	// valuesAnnotation has a digest of the values that an object of the model chart was rendered from.
	valuesAnnotation = "sim.reckon.dev/values"
	passwordKey      = "password"
)

// chartDesign is what a resource asks of the model chart. Of a switched one, spec.enabled decides whether it has a claim.
type chartDesign struct{ hooks, token, switched bool }

// addChart draws from a stream of its own, and leaves most of the early designs as they were.
func (d *design) addChart(number uint64) {
	roll := dice{rand.New(rand.NewPCG(number, 18))}
	if number%10 != 7 && (number < 200 || !roll.oneIn(5)) {
		return
	}
	id, earlier := fmt.Sprint(aChart, len(d.resources)+1), oneOf(roll, d.resources...)
	r := resourceDesign{sort: aChart, id: id, name: id, ifEnabled: roll.oneIn(5), forEach: roll.oneIn(8), remote: roll.oneIn(8), adopt: roll.oneIn(4)}
	r.chart = chartDesign{hooks: !roll.oneIn(4), token: !r.remote && roll.oneIn(3), switched: roll.oneIn(3)}
	if roll.oneIn(5) {
		r.deletion = oneOf(roll, policyRetain, policyDelete)
	}
	if !earlier.manual && roll.oneIn(3) {
		r.after = earlier.id
	}
	d.resources = append(d.resources, r)
	for i := range d.plans {
		plan := &d.plans[i]
		for j, step := range plan.steps {
			if (step.sort == anApply || step.sort == aRemake) && roll.oneIn(2) {
				plan.steps[j].resource = id
			}
		}
		if plan.onChange != "" && roll.oneIn(2) {
			plan.onChangeOfChart = true
		}
	}
	for i := range d.edits {
		if roll.oneIn(2) {
			d.edits[i].resource = id
		}
	}
}

// chart gives the resource that is a chart, or nil.
func (d *design) chart() *resourceDesign {
	if i := slices.IndexFunc(d.resources, func(r resourceDesign) bool { return r.sort == aChart }); i >= 0 {
		return &d.resources[i]
	}
	return nil
}

func (d *design) chartText(r resourceDesign) tree {
	values := tree{"value": "${self.spec.value}", "image": "${self.spec.image}", "persistence": true, "hooks": r.chart.hooks}
	setIf(r.chart.switched, values, "${self.spec.enabled}", "persistence")
	setIf(r.chart.token, values, `${secretValue("source", "token")}`, "token")
	setIf(d.annotated, values, "2", "edition")
	release := "${self.metadata.name}-" + r.name
	if r.forEach {
		release += "-${item}"
	}
	return tree{"repository": "https://charts.example.com", "name": "model", "version": "1.0.0", "release": release, "values": values}
}

// modelHelm has one chart, which draws a new password at every render.
type modelHelm struct{ entropy *rand.ChaCha8 }

func (modelHelm) Fetch(_ context.Context, source charts.Source, _ map[string][]byte) (charts.Archive, error) {
	data := []byte(source.String())
	return charts.Archive{Data: data, Digest: charts.DigestOf(data)}, nil
}

func (h modelHelm) Render(_ context.Context, request charts.Request) (charts.Rendering, error) {
	password, isReplayed := request.Replay[0]
	if request.StandIns {
		password = "stand-in"
	} else if !isReplayed {
		password = fmt.Sprintf("%016x", h.entropy.Uint64())
	}
	values, err := kube.Object{Raw: kube.Encode(request.Values)}.Fields()
	rendering := charts.Rendering{Chart: charts.Metadata{Name: "model", Version: "1.0.0"}, Draws: []string{password}}
	for _, manifest := range modelObjects(request.Release, values, password) {
		rendering.Objects = append(rendering.Objects, chartObject(manifest))
	}
	if values["hooks"] == true {
		rendering.Hooks = modelHooks(request.Release, values)
	}
	return rendering, err
}

func chartObject(manifest tree) charts.Object {
	return charts.Object{Name: nameOf(manifest), Manifest: kube.Encode(manifest), Generated: manifest["kind"] == "Secret"}
}

func modelObjects(release string, values tree, password string) []tree {
	login := manifestOf("v1", "Secret", release+"-login", tree{"stringData": tree{passwordKey: password}})
	setIf(values["token"] != nil, login, encoded(kube.TextAt(values, "token")), "data", "token")
	config := manifestOf("v1", "ConfigMap", release+"-config", tree{"data": tree{"value": values["value"]}})
	setIf(values["hooks"] == true, config, valuesDigest(values), "metadata", "annotations", valuesAnnotation)
	objects := []tree{login, config}
	if values["persistence"] == true {
		claim := (&design{}).template(resourceDesign{sort: aClaim})
		model.Set(claim, release+"-data", "metadata", "name")
		objects = append(objects, claim)
	}
	server := workloadText(resourceDesign{sort: aDeployment, name: release}, release+"-server")
	kube.MapAt(kube.ListAt(server, "spec", "template", "spec", "containers")[0])["image"] = values["image"]
	objects = append(objects, server)
	for _, object := range objects {
		setIf(values["edition"] != nil, object, values["edition"], "metadata", "annotations", editionAnnotation)
	}
	return objects
}

func valuesDigest(values tree) string {
	return events.Digest([]any{values["value"], values["image"], values["persistence"]})
}

func modelHooks(release string, values tree) []charts.Hook {
	job := func(name string) charts.Object {
		return chartObject(manifestOf("batch/v1", "Job", release+"-"+name, tree{"spec": (&design{}).jobText("tool")}))
	}
	migrate := manifestOf("batch/v1", "Job", release+"-migrate", tree{"spec": (&design{}).jobText("tool")})
	model.Set(migrate, valuesDigest(values), "metadata", "annotations", valuesAnnotation)
	script := manifestOf("v1", "ConfigMap", release+"-script", tree{"data": tree{"value": values["value"]}})
	before := []charts.Event{charts.PreInstall, charts.PreUpgrade, charts.PreRollback}
	stays, goes := []charts.DeletePolicy{charts.BeforeCreation}, []charts.DeletePolicy{charts.OnSuccess}
	return []charts.Hook{
		{Object: chartObject(script), Events: before, Delete: goes},
		{Object: chartObject(migrate), Events: before, Delete: stays},
		{Object: job("warm"), Events: []charts.Event{charts.PostInstall, charts.PostUpgrade}, Delete: goes},
		{Object: job("leave"), Events: []charts.Event{charts.PreDelete}, Delete: stays},
	}
}
