package authoring

import (
	"errors"
	"strings"

	"github.com/reckon-dev/reckon/engine/authoring/admission"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/internal/kube"
)

// admitWorkflow finds what an API server would refuse of a Workflow, its CRD and its templates.
// The revision is nil if the Workflow does not compile, and then its errors come first.
func (b *Bundle) admitWorkflow(doc document.Document, revision *workflow.Revision) document.Problems {
	var report document.Report
	spec := doc.Root().Get("spec")
	spec.Field = "" // as in the compiler's problems
	document.WarnOfConvertedKeys(&report, doc.Root().Get("metadata"))
	document.WarnOfConvertedKeys(&report, spec)
	if revision == nil {
		return report.Problems()
	}
	admission.Checker{Report: &report}.Metadata(doc.Root(), kindOf(doc))
	if !revision.Attached {
		admission.CRD(&report, spec.Get("defines"), revision.CRD())
	}

	templates := map[string]document.Node{}
	for _, n := range spec.Get("resources").Items() {
		resource := revision.Resource(n.Get("id").Text())
		templates[resource.ID] = n.Get("template")
		b.checker(&report, admission.Template, mayBePartial(resource)).Object(n.Get("template"), kindAt(n.Get("template")))
	}
	for _, plan := range spec.Get("plans").Items() {
		for _, step := range workflow.StepNodes(plan) {
			b.checker(&report, admission.Template, false).JobSpec(step.Get("job"))
			for _, id := range step.Get("apply").Items() {
				b.checker(&report, admission.Template, true).Object(step.Get("with"), kindAt(templates[id.Text()]))
			}
		}
	}
	return report.Problems()
}

func (b *Bundle) checker(report *document.Report, form admission.Form, partial bool) admission.Checker {
	return admission.Checker{Report: report, Form: form, Partial: partial, Custom: b.custom}
}

// mayBePartial reports whether a resource's required fields may come from elsewhere: an object that it adopts, or a step's with.
func mayBePartial(resource *workflow.Resource) bool {
	return resource.Manual || resource.Adopt != workflow.AdoptNever
}

func kindAt(manifest document.Node) kube.Kind {
	return kindOf(document.Document{APIVersion: manifest.Get("apiVersion").Text(), Kind: manifest.Get("kind").Text()})
}

// admitInstance finds what an API server would refuse of an instance.
func (b *Bundle) admitInstance(instance document.Document, revision *workflow.Revision) document.Problems {
	_, problems := revision.Admit(instance)
	var report document.Report
	root := instance.Root()
	document.WarnOfConvertedKeys(&report, root)
	check := admission.Checker{Report: &report, Custom: b.defined[revision]}
	check.Metadata(root, revision.Kind)
	if problems == nil {
		check.Update(root, nil, revision.Kind)
	}
	// A status with no name is not an instance: reckon test gives it to every object of the kind.
	metadata := root.Get("metadata")
	if !metadata.Get("name").Present() && !metadata.Get("generateName").Present() && !root.Get("status").Present() {
		report.Errorf(metadata.Get("name"), "is required")
	}
	problems = append(problems, report.Problems()...)
	problems.Sort()
	return problems
}

// admitRendering finds what an API server would refuse of the objects that an instance would get.
func (b *Bundle) admitRendering(revision *workflow.Revision, rendering Rendering) document.Problems {
	var report document.Report
	for _, rendered := range rendering.Resources {
		for _, object := range rendered.Objects {
			n := document.Node{Value: object, Field: "resources[" + rendered.ID + "]"}
			b.checker(&report, admission.Rendered, mayBePartial(revision.Resource(rendered.ID))).Object(n, kindAt(n))
		}
	}
	for _, step := range rendering.Steps {
		for _, value := range step.Values {
			if step.Verb.Traits().RunsJob {
				b.checker(&report, admission.Rendered, false).JobSpec(document.Node{Value: value, Field: "steps[" + step.Name + "]"})
			}
		}
	}
	return report.Problems()
}

// LintDeployments makes a dry run of each instance's deploy plan, and adds a problem at the instance for what would
// be refused. It does nothing if there are errors already, which it would only repeat.
func (b *Bundle) LintDeployments() {
	if b.Problems.Errors() != nil {
		return
	}
	for _, revision := range b.Revisions {
		for _, instance := range b.instancesOf(revision) {
			if instance.Name == "" {
				continue
			}
			_, err := b.render(revision, instance, RenderOptions{Plan: "deploy", Namespace: "default"})
			if err == nil {
				continue
			}
			// A run's own failure may be down to what the files do not show, such as the namespace.
			_, refused := errors.AsType[document.Problems](err)
			prefix := "deploying it would fail: "
			if _, ofWindows := errors.AsType[invalidWindows](err); ofWindows {
				prefix = ""
			}
			for line := range strings.Lines(err.Error()) {
				problem := instance.Problem(document.Path{"metadata", "name"}, prefix+strings.TrimSpace(line))
				problem.Field, problem.Warning = instance.Kind+"/"+instance.Name, !refused
				b.Problems = append(b.Problems, problem)
			}
		}
	}
}
