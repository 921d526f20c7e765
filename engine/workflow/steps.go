package workflow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

var (
	verbs          = []string{"apply", "delete", "job", "wait", "sleep", "approve", "call"}
	jobKind        = kube.Kind{Group: "batch", Version: "v1", Kind: "Job"}
	handlerPattern = regexp.MustCompile(`^\w[-\w./]{0,252}$`)
)

func (c *compiler) step(n document.Node, at site) *Step {
	s := &Step{Name: n.Get("name").Text(), Verb: c.verb(n), Retries: n.Get("retries").Int(), Once: n.Get("once").Bool()}
	s.When = c.condition(n.Get("when"), at)
	s.ForEach = c.list(n.Get("forEach"), at)
	at.items = s.ForEach

	switch body := n.Get(string(s.Verb)); s.Verb {
	case VerbApply, VerbDelete:
		c.resourceStep(n, s, at)
	case VerbJob:
		c.jobStep(n, s, at)
	case VerbWait:
		at.isWait = true
		s.Wait, s.Timeout = c.condition(body, at), defaultTimeout
	case VerbSleep:
		if s.Sleep = c.template(body, at.wanting(schema.String())); !strings.Contains(body.Text(), "${") {
			c.duration(body)
		}
	case VerbApprove:
		s.Message = c.optionalText(body.Get("message"), at)
	case VerbCall:
		s.Handler, s.Undo = c.name(body.Get("handler"), isHandler), c.name(body.Get("undo"), isHandler)
		s.Input, s.Timeout = c.template(body.Get("input"), at), defaultTimeout
	}
	if timeout := n.Get("timeout"); timeout.Present() {
		s.Timeout = c.duration(timeout)
	}
	for _, key := range []string{"with", "batch", "targets"} {
		if applies := s.Verb == VerbApply || s.Verb == VerbDelete && key == "targets"; !applies && s.Verb != "" && n.Get(key).Present() {
			c.KeyErrorf(n.Get(key), "goes with apply, not with %s", s.Verb)
		}
	}
	if namespace := n.Get("namespace"); namespace.Present() && s.Verb != VerbJob && s.Verb != "" {
		c.KeyErrorf(namespace, "goes with job, not with %s", s.Verb)
	}
	return s
}

func (c *compiler) jobStep(n document.Node, s *Step, at site) {
	job, namespace := n.Get("job"), n.Get("namespace")
	if job.IsObject() && !job.Get("template").Present() {
		c.Errorf(job.Get("template"), "is required: job takes the spec of a Job")
	}
	if d := c.revision.defines; d != nil && d.clusterScoped && !namespace.Present() {
		c.Errorf(namespace, "is required for a job, because the instance has no namespace to lend")
	}
	s.Namespace = c.optionalText(namespace, at)
	at.isJob = true
	s.Job = c.template(job, at)
}

func (c *compiler) verb(n document.Node) Verb {
	given := slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool { return !n.Get(verb).Present() })
	if len(given) == 0 {
		misspelt := slices.ContainsFunc(n.Keys(), func(key string) bool { return document.Nearest(key, verbs) != "" })
		if n.IsObject() && !misspelt {
			c.Errorf(n, "needs one of %s, with a value (approve: {} asks with no message)", document.OrList(verbs))
		}
		return ""
	}
	if len(given) > 1 {
		c.KeyErrorf(n.Get(given[1]), "a step has one verb, and this one has %s too; make two steps", given[0])
	}
	return Verb(given[0])
}

func isHandler(name string) []string {
	if !handlerPattern.MatchString(name) {
		return []string{"a handler's name is up to 253 letters, digits, _, -, . and /, such as dns.register"}
	}
	return nil
}

func (c *compiler) resourceStep(n document.Node, s *Step, at site) {
	list := n.Get(string(s.Verb))
	if document.TypeOf(list.Value) == document.TypeArray && len(list.Items()) == 0 {
		c.Errorf(list, "names no resource")
	}
	named := c.references(list, "resource", c.resourceIDs())
	var kinds []kube.Kind
	targeted := 0
	for _, resource := range c.revision.Resources {
		if !slices.Contains(named, resource.ID) {
			continue
		}
		s.Resources, kinds = append(s.Resources, resource.ID), append(kinds, resource.Kind)
		if resource.Targets != nil {
			targeted++
		}
		if s.Verb == VerbApply && resource.Timeout > 0 {
			s.Timeout = max(s.Timeout, resource.Timeout)
		} else {
			s.Timeout = max(s.Timeout, defaultTimeout)
		}
	}
	s.Targets = c.targets(n.Get("targets"))
	if batch := n.Get("batch"); batch.Present() {
		s.Batch = &Batch{Size: batch.Get("size").Int(), MaxFailures: batch.Get("maxFailures").Int(), Pause: c.duration(batch.Get("pause"))}
	}
	if s.Targets != nil && targeted == 0 && len(kinds) > 0 {
		c.KeyErrorf(n.Get("targets"), "none of the step's resources has targets")
	}
	with := n.Get("with")
	for _, identity := range []document.Node{with.Get("apiVersion"), with.Get("kind"), with.Get("metadata").Get("name"), with.Get("metadata").Get("namespace")} {
		if identity.Present() {
			c.KeyErrorf(identity, "with cannot change which object is applied")
		}
	}
	at.hasTarget, at.isOverlay = targeted > 0 && targeted == len(kinds), true
	s.With = c.template(with, at.making(kinds...))
}
