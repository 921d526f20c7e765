package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// VerbJob runs a Job. The step's Body gives its spec.
const VerbJob Verb = "job"

var jobVerb = &verbSpec{
	name:   VerbJob,
	traits: Traits{RunsJob: true, HasOutput: true, HasSideEffects: true},
	body:   schema.AnyObject().Describe("Runs a Job with this spec. The JSON of its termination message is the step's output."),
	options: schema.Fields{
		"namespace": textField("The namespace of the Job; the instance's by default. A cluster-scoped kind must give one."),
	},
	compile: compileJob,
	check:   checkJob,
}

func compileJob(c *compiler, n document.Node, s *Step, at site) {
	job, namespace := n.Get("job"), n.Get("namespace")
	if job.IsObject() && !job.Get("template").Present() {
		c.Errorf(job.Get("template"), "is required: job takes the spec of a Job")
	}
	if d := c.revision.defines; d != nil && d.clusterScoped && !namespace.Present() {
		c.Errorf(namespace, "is required for a job, because the instance has no namespace to lend")
	}
	s.Namespace = c.optionalText(namespace, at)
	at.isJob = true
	s.Body = c.template(job, at)
	s.needs(s.Body)
}

func checkJob(k *checker, n document.Node, _ *Step) {
	k.checkJobEffects(n.Get("job"))
}

var jobKind = kube.Kind{Group: "batch", Version: "v1", Kind: "Job"}
