package sim

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// FirstRolloutSeed begins the generated seeds that roll revisions out over a fleet. They have their own range, so that the others keep their meaning.
const FirstRolloutSeed = 1_000_000_000

// The instances of a fleet. Users leave the steady ones in place, and do all sorts to the others.
var (
	steadyShops = []string{"b", "d", "e", "f", "g", "h"}
	otherShops  = []string{"a", "c", "i"}
	canaryShops = []string{"c", "h"}
)

// The editions of a fleet's Workflow, as its ConfigMaps show them. One that is bad fails on every instance, at once or by a timeout.
const (
	firstEdition = "first"
	badAtOnce    = "bad-at-once"
	badSlowly    = "bad-slowly"
)

var fleetEditions = []string{firstEdition, "second", "third", badAtOnce, badSlowly}

func isBad(edition string) bool { return strings.HasPrefix(edition, "bad") }

// fleetDesign is a Workflow with a rollout policy, and the workers that share its instances.
type fleetDesign struct {
	// attached makes the instances ConfigMaps, which have no checkpoint.
	attached bool
	// canaries puts a wave before the last. approval guards the last, and size is that of both, or nil.
	canaries, approval bool
	pause              bool
	size               any
	maxFailures        int
	workers            int
	// upgrades gives it a plan that runs when its server changes.
	upgrades bool
}

func newFleetDesign(number uint64) *fleetDesign {
	random := rand.New(rand.NewPCG(number, 3))
	d := &fleetDesign{
		attached: random.IntN(3) == 0, canaries: random.IntN(2) == 0, approval: random.IntN(3) == 0, pause: random.IntN(2) == 0,
		maxFailures: random.IntN(4) / 3, workers: 1 + random.IntN(3),
	}
	d.size, _ = pick(random, []any{nil, nil, nil, int64(1), int64(2), "25%"})
	d.upgrades = random.IntN(3) == 0
	return d
}

// shares gives each worker's buckets.
func (d *fleetDesign) shares() [][]uint8 {
	shares := make([][]uint8, d.workers)
	for bucket := range events.Buckets {
		shares[bucket%d.workers] = append(shares[bucket%d.workers], uint8(bucket))
	}
	return shares
}

func (d *fleetDesign) policy() tree {
	last, waves := tree{}, list{}
	setIf(d.size != nil, last, d.size, "size")
	if d.canaries {
		first := model.Clone(last)
		first["selector"] = tree{"matchLabels": tree{"ring": "canary"}}
		setIf(d.pause, first, "20s", "pause")
		waves = append(waves, first)
	}
	setIf(d.approval, last, tree{}, "approve")
	return tree{"waves": append(waves, last), "maxFailures": int64(d.maxFailures)}
}

func (d *fleetDesign) valuePath() document.Path {
	if d.attached {
		return document.Path{"data", "value"}
	}
	return document.Path{"spec", "value"}
}

func (d *fleetDesign) workflow(edition, description string) tree {
	image, named := "app:"+edition, func(suffix string) tree { return tree{"name": "${self.metadata.name}-" + suffix} }
	if edition == badSlowly {
		image = brokenImage
	}
	pods := tree{"app": "${self.metadata.name}"}
	spec := tree{
		"rollout": d.policy(),
		"resources": list{
			tree{"id": "settings", "failWhen": "${settings.data.edition == '" + badAtOnce + "'}", "template": tree{
				"apiVersion": "v1", "kind": "ConfigMap", "metadata": named("settings"),
				"data": tree{"edition": edition, "value": "${self." + d.valuePath().String() + "}"},
			}},
			tree{"id": "server", "after": list{"settings"}, "timeout": "5m", "template": tree{
				"apiVersion": "apps/v1", "kind": "Deployment", "metadata": named("server"),
				"spec": tree{"selector": tree{"matchLabels": pods}, "template": tree{
					"metadata": tree{"labels": pods}, "spec": tree{"containers": list{tree{"name": "app", "image": image}}},
				}},
			}},
		},
		"plans": list{tree{"name": "restart", "description": description, "steps": list{tree{"name": "again", "apply": list{"server"}}}}},
	}
	if d.upgrades {
		steps := list{tree{"name": "set", "apply": list{"settings"}}, tree{"name": "roll", "apply": list{"server"}}}
		spec["plans"] = append(kube.ListAt(spec, "plans"), tree{"name": "upgrade", "onChange": list{"server"}, "steps": steps})
	}
	if d.attached {
		spec["attachesTo"] = tree{"apiVersion": "v1", "kind": "ConfigMap", "selector": tree{"matchLabels": tree{"shop": "true"}}}
	} else {
		spec["defines"] = tree{"group": designGroup, "version": "v1", "kind": "Shop", "spec": tree{"value": "string"}}
	}
	return model.Clone(tree{"apiVersion": "reckon.dev/v1alpha1", "kind": "Workflow", "metadata": tree{"name": "shop"}, "spec": spec})
}

func (d *fleetDesign) instance(name string, isCanary bool) tree {
	instanceLabels := tree{"shop": "true"}
	setIf(isCanary, instanceLabels, "canary", "ring")
	manifest := tree{"apiVersion": designGroup + "/v1", "kind": "Shop", "metadata": tree{"name": name, "labels": instanceLabels}}
	if d.attached {
		manifest["apiVersion"], manifest["kind"] = "v1", "ConfigMap"
	}
	model.Set(manifest, "one", d.valuePath()...)
	return manifest
}

func (d *fleetDesign) suite(r *runner) (*Suite, error) {
	documents := []document.Document{documentOf(d.workflow(firstEdition, "Restarts it."))}
	for _, name := range slices.Concat(steadyShops, otherShops) {
		documents = append(documents, documentOf(d.instance(name, slices.Contains(canaryShops, name))))
	}
	s, err := gather(documents)
	if err != nil {
		return nil, err
	}
	r.suite = s
	if err := s.install(r); err != nil {
		return nil, err
	}
	s.fleet = d
	for _, g := range s.instances {
		g.edits = []edit{{path: d.valuePath(), value: "two"}}
	}
	for _, name := range fleetEditions {
		for _, description := range []string{"Restarts it.", "Reworded."} {
			doc := documentOf(d.workflow(name, description))
			if s.editionIn(doc.Object) != nil {
				continue
			}
			added := newEdition(doc, fmt.Sprintf("it is the edition %s (%q)", name, description))
			if added.revision == nil {
				return nil, added.problems.Errors()
			}
			s.editions = append(s.editions, added)
		}
	}
	return s, nil
}

func (d *fleetDesign) text() string {
	data, _ := yaml.Marshal(d.workflow(firstEdition, "Restarts it.")) // It has only JSON's types.
	return fmt.Sprintf("%s# %d workers share the instances %v and %v, of which %v are canaries.\n", data, d.workers, steadyShops, otherShops, canaryShops)
}

// editionIn gives the name that a Workflow's spec puts in its ConfigMaps.
func editionIn(spec tree) string {
	return kube.TextAt(kube.ListAt(spec, "resources")[0], "template", "data", "edition")
}
