package sim

import (
	"fmt"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// useKey finds the object that a use names. It fails for a list, and for a name that depends on another use.
func useKey(cluster *model.Cluster, use *workflow.Use, instance map[string]any) (model.Key, bool) {
	if use.Name == nil {
		return model.Key{}, false
	}
	scope := with(nil, map[string]any{"self": instance})
	name := kube.Name{Kind: use.Kind, Namespace: kube.TextAt(instance, "metadata", "namespace")}
	var err error
	if name.Name, err = use.Name.Text(scope); err != nil || name.Name == "" {
		return model.Key{}, false
	}
	if use.Namespace != nil {
		if namespace, _ := use.Namespace.Text(scope); namespace != "" {
			name.Namespace = namespace
		}
	}
	key, err := cluster.KeyOf(name)
	return key, err == nil
}

// scopeOf gives expressions the instance and its uses as they are in the cluster now.
func (c *checker) scopeOf(l *life, instance *model.Object) map[string]any {
	variables := map[string]any{"self": instance.Tree}
	for _, use := range l.revision.Uses {
		key, named := useKey(c.hub.Cluster, use, instance.Tree)
		if used := c.hub.Find(key); named && used != nil {
			variables[use.ID] = used.Tree
		} else if named && use.Optional {
			variables[use.ID] = nil
		}
	}
	return variables
}

// checkChildren compares a ready instance's templates with the cluster. It passes over the content of a resource that a step overlays.
func (c *checker) checkChildren(l *life, instance *model.Object) {
	c.eachDeclared(l, instance, func(resource *workflow.Resource, site *site, manifests []map[string]any) {
		var declared []model.Key
		for _, manifest := range manifests {
			key := keyIn(c.hub.Cluster, manifest, l.key.Namespace)
			declared = append(declared, key)
			if !c.dependsOnHistory(l, resource) {
				c.compare(l, resource, site.describe(key), manifest, site.Find(key))
			}
		}
		c.checkPruned(l, site, func(w *work) bool {
			isKeptHook := w.hook != "" && declared != nil
			return w.resource == resource.ID && !slices.Contains(declared, w.key) && !isKeptHook
		})
	})
	for _, site := range c.sites {
		c.checkPruned(l, site, func(w *work) bool { return w.resource != "" && c.revisionOf(l).Resource(w.resource) == nil })
	}
}

func (c *checker) checkPruned(l *life, site *site, undeclared func(*work) bool) {
	for _, object := range site.Objects() {
		w := c.works[object.UID]
		if w == nil || w.life != l || !undeclared(w) || object.Terminating() || c.retains(w) || w.excused != "" {
			continue
		}
		if kept := w.givenUp && c.mayRemain(w); !kept && !c.isDeclaredManually(l, w) {
			c.fail(convergence, "%s is ready, but %s remains although it is no longer declared", l.key, site.describe(object.Key))
		}
	}
}

// isDeclaredManually is true of an object that a manual resource now names, whichever resource made it.
func (c *checker) isDeclaredManually(l *life, w *work) (isDeclared bool) {
	c.eachDeclared(l, c.object(l), func(resource *workflow.Resource, site *site, manifests []map[string]any) {
		names := func(manifest map[string]any) bool { return keyIn(c.hub.Cluster, manifest, l.key.Namespace) == w.key }
		isDeclared = isDeclared || resource.Manual && site == w.site && slices.ContainsFunc(manifests, names)
	})
	return isDeclared
}

func (c *checker) render(l *life, resource *workflow.Resource, variables map[string]any) (manifests []map[string]any, known bool) {
	scope := with(nil, variables)
	if resource.When != nil {
		if wanted, err := resource.When.Bool(scope); err != nil || !wanted {
			return nil, err == nil
		}
	}
	items := []any{nil}
	if resource.ForEach != nil {
		var err error
		if items, err = resource.ForEach.List(scope); err != nil {
			return nil, false
		}
	}
	for index, item := range items {
		ofItem := with(scope, map[string]any{"item": item, "index": int64(index)})
		if resource.Chart != nil {
			objects, known := c.renderChart(resource, ofItem, l.instance.Ref)
			if !known {
				return nil, false
			}
			manifests = append(manifests, objects...)
			continue
		}
		manifest, _, err := resource.Template.Manifest(ofItem)
		if err != nil {
			return nil, false
		}
		manifests = append(manifests, manifest)
	}
	return manifests, true
}

func (c *checker) dependsOnHistory(l *life, resource *workflow.Resource) bool {
	if resource.Manual || resource.ReportDrift || makesJobs(resource) {
		return true
	}
	return c.anyStep(l, func(plan *workflow.Plan, step *workflow.Step) bool {
		return plan.Name != "delete" && slices.Contains(step.Resources, resource.ID) && (step.With != nil || step.Verb.Traits().Deletes)
	})
}

func (c *checker) compare(l *life, resource *workflow.Resource, key string, manifest map[string]any, object *model.Object) {
	if object == nil || object.Terminating() {
		c.fail(convergence, "%s is ready, but %s is missing", l.key, key)
		return
	}
	if w := c.works[object.UID]; (w == nil || w.life != l) && c.copies[object.UID] != l {
		c.fail(isolation, "%s is ready, but %s is not its own", l.key, key)
	}
	c.compareCopies(l, resource, object)
	for _, field := range []string{"apiVersion", "stringData", "status"} {
		delete(manifest, field)
	}
	delete(kube.MapAt(manifest, "metadata"), "namespace")
	if path, differs := difference(nil, manifest, object.Tree, resource.Ignore); differs {
		want, _ := path.Get(manifest)
		got, _ := path.Get(object.Tree)
		c.fail(convergence, "%s is ready, but %s has %s = %v where its template gives %v", l.key, key, path, got, want)
	}
}

func difference(path document.Path, want, got any, ignored document.Paths) (document.Path, bool) {
	fields, isMap := want.(map[string]any)
	for _, prefix := range ignored {
		n := min(len(prefix), len(path))
		if (len(prefix) <= len(path) || !isMap) && slices.EqualFunc(prefix[:n], path[:n], func(a, b string) bool { return a == b || a == "*" }) {
			return nil, false
		}
	}
	if !isMap {
		shared := len(path) == 2 && path[0] == "metadata" && kube.ListAt(want) != nil
		return path, want != nil && !shared && !model.Equal(want, got) && fmt.Sprint(want) != fmt.Sprint(got)
	}
	for _, name := range document.SortedKeys(fields) {
		if at, differs := difference(append(slices.Clip(path), name), fields[name], kube.ValueAt(got, name), ignored); differs {
			return at, true
		}
	}
	return nil, false
}
