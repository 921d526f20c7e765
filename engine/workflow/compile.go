package workflow

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	kubeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/internal/kube"
)

// IsWorkflow reports whether a document is meant as a Workflow of Reckon's, in whatever version.
func IsWorkflow(doc document.Document) bool {
	return doc.Kind == workflowKind && strings.HasPrefix(doc.APIVersion, apiGroup+"/")
}

// Compile checks a Workflow and reports all its problems at once. The revision is nil if any of them is an error.
// With nil schemas, expressions are still checked against what the workflow itself defines.
func Compile(doc document.Document, schemas Schemas) (*Revision, document.Problems) {
	c := compile(doc)
	if c.expressions != nil {
		c.check(schemas)
	}
	if c.ErrorCount() > 0 {
		return nil, c.Problems()
	}
	return c.revision, c.Problems()
}

// Load restores a revision from its Bytes. It leaves out the checks that running does not need.
func Load(data []byte) (*Revision, error) {
	value, err := document.DecodeJSON(data)
	if err != nil {
		return nil, fmt.Errorf("read a stored revision: %w", err)
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("read a stored revision: not a Workflow")
	}
	c := compile(document.Document{Object: object})
	if c.ErrorCount() > 0 {
		return nil, fmt.Errorf("read a stored revision: %w", c.Problems().Errors())
	}
	return c.revision, nil
}

// compiler builds a revision. It goes on past an error wherever it can, so that one pass finds them all.
type compiler struct {
	*document.Report
	revision    *Revision
	spec        document.Node
	expressions *expr.Compiler
	types       *schema.Expander
	// objects holds the uses and resources by id.
	objects map[string]declared
	// lets holds the let values that have valid names.
	lets    map[string]document.Node
	watched []watchedPath
	// floats holds the schemas of the variables that have float fields.
	floats schema.Fields
}

// declared is what must be known of a use or resource before any expression is compiled.
type declared struct {
	document.Node
	kind                   kube.Kind
	isUse, many, hasTarget bool
}

// watchedPath is an entry of onChange.
type watchedPath struct {
	document.Node
	path document.Path
}

func newCompiler() *compiler {
	return &compiler{Report: &document.Report{}, revision: &Revision{Selector: labels.Everything()}, floats: schema.Fields{}}
}

func compile(doc document.Document) *compiler {
	c := newCompiler()
	if !c.envelope(doc) {
		return c
	}
	format().Validate(c.Report, c.spec)
	if c.tooMany() {
		return c
	}
	c.declare()
	c.kind()
	c.access()
	c.compileLets()
	c.uses()
	c.resources()
	c.plans()
	c.formerly()
	c.checkFormerNames()
	c.status()
	c.rollout()
	c.collectReads()
	c.revision.collectStepReads()
	c.keepSources()
	c.keepDefinitions()
	c.revision.needs = c.revision.collectNeeds()
	return c
}

// envelope checks what surrounds the spec, and names the revision.
func (c *compiler) envelope(doc document.Document) bool {
	root := doc.Root()
	for _, want := range [][2]string{{"apiVersion", apiGroup + "/" + apiVersion}, {"kind", workflowKind}} {
		if field := root.Get(want[0]); field.Text() != want[1] {
			c.Errorf(field, "must be %s", want[1])
		}
	}
	for _, key := range root.Keys() {
		if known := []string{"apiVersion", "kind", "metadata", "spec", "status"}; !slices.Contains(known, key) {
			c.KeyErrorf(root.Get(key), "no such field%s", document.Suggest(key, known))
		}
	}
	name := root.Get("metadata").Get("name")
	if !name.Present() {
		c.Errorf(name, "is required")
	} else if len(validation.IsDNS1123Subdomain(name.Text())) > 0 {
		c.Errorf(name, "must be lower-case letters, digits, - and ., and start and end with a letter or digit")
	}
	spec := root.Get("spec")
	if !spec.IsObject() {
		c.Errorf(spec, "must be an object with defines or attachesTo")
		return false
	}
	c.checkBareApprovals(spec)
	stored, err := document.Canonical(map[string]any{
		"apiVersion": apiGroup + "/" + apiVersion, "kind": workflowKind, "metadata": map[string]any{"name": name.Text()}, "spec": spec.Value,
	})
	var data []byte
	if err == nil {
		data, err = document.EncodeJSON(revisionPart(stored))
	}
	if err == nil && len(data) > maxDefinitionBytes {
		err = fmt.Errorf("takes %d bytes as JSON, over the limit of %d MiB; split it into several workflows", len(data), maxDefinitionBytes>>20)
	}
	if err != nil {
		c.KeyErrorf(spec, "%v", err)
		return false
	}
	sum := sha256.Sum256(data)
	c.revision.Name, c.revision.Hash, c.revision.data = name.Text(), hex.EncodeToString(sum[:8]), data
	c.spec = root.WithValue(stored).Get("spec")
	c.spec.Field = "" // a problem names its field from the spec down
	return true
}

// revisionPart leaves out of a Workflow the fields that may change with no new revision.
func revisionPart(canonical any) any {
	object, _ := canonical.(map[string]any)
	spec, _ := object["spec"].(map[string]any)
	object = without(object)
	object["spec"] = without(spec, fieldRollout, fieldNotify, fieldFormerly)
	return object
}

// tooMany reports whether a list is over its limit, which validate has already said.
func (c *compiler) tooMany() bool {
	plans := c.spec.Get("plans").Items()
	return len(c.spec.Get("uses").Items()) > maxUses || len(c.spec.Get("resources").Items()) > maxResources || len(plans) > maxPlans ||
		slices.ContainsFunc(plans, func(plan document.Node) bool { return len(plan.Get("steps").Items()) > maxSteps })
}

var idPattern = regexp.MustCompile(`^[A-Za-z](\w{0,61}[A-Za-z0-9])?$`)

// declare gathers the ids, and makes the environment in which expressions are compiled.
func (c *compiler) declare() {
	c.objects = map[string]declared{}
	for _, n := range c.spec.Get("uses").Items() {
		c.declareID(declared{Node: n, kind: c.kindAt(n.Get("ref")), isUse: true, many: !n.Get("ref").Get("name").Present()})
	}
	for _, n := range c.spec.Get("resources").Items() {
		source, body := sourceOf(n)
		c.declareID(declared{Node: n, kind: source.kind(c, body), many: source.many || n.Get("forEach").Present(), hasTarget: n.Get("targets").Present()})
	}
	lets := c.declareLets()
	c.expressions = expr.NewCompiler(c.Report, appendNew(slices.Concat(document.SortedKeys(c.objects), lets, c.podsVariables()), VarResponse))
}

func (c *compiler) declareID(d declared) {
	n := d.Get("id")
	id, ok := n.Value.(string)
	switch _, taken := c.objects[id]; {
	case !ok:
	case !idPattern.MatchString(id):
		c.Errorf(n, "%q cannot be used in expressions; use up to 63 letters and digits, starting with a letter, as in myService", id)
	case expr.IsReserved(id):
		c.Errorf(n, "%s already means something in expressions; choose another id", id)
	case taken:
		c.Errorf(n, "%s is the id of another use or resource", id)
	default:
		c.objects[id] = d
	}
}

// kindAt reads the apiVersion and kind of an object or a reference.
func (c *compiler) kindAt(n document.Node) kube.Kind {
	version, kind := n.Get("apiVersion"), n.Get("kind")
	parsed, err := kubeschema.ParseGroupVersion(version.Text())
	switch {
	case document.TypeOf(version.Value) != document.TypeString || document.TypeOf(kind.Value) != document.TypeString:
	case strings.Contains(version.Text()+kind.Text(), "${"):
		c.Errorf(kind, "apiVersion and kind cannot hold expressions; declare one for each kind, with when")
	case err != nil || len(validation.IsDNS1035Label(parsed.Version)) > 0 || parsed.Group != "" && len(validation.IsDNS1123Subdomain(parsed.Group)) > 0:
		c.Errorf(version, "%q is not an API version such as v1 or apps/v1", version.Text())
	case len(validation.IsDNS1035Label(strings.ToLower(kind.Text()))) > 0:
		c.Errorf(kind, "%q is not a kind such as ConfigMap", kind.Text())
	default:
		return kube.Kind{Group: parsed.Group, Version: parsed.Version, Kind: kind.Text()}
	}
	return kube.Kind{}
}

func (c *compiler) access() {
	c.revision.OtherNamespaces = c.spec.Get("otherNamespaces").Bool()
	if account := c.spec.Get("serviceAccount"); account.Present() {
		namespace := c.name(account.Get("namespace"), validation.IsDNS1123Label)
		c.revision.User = "system:serviceaccount:" + namespace + ":" + c.name(account.Get("name"), validation.IsDNS1123Subdomain)
	}
}

// ForDryRun gives a copy of the revision whose templates give placeholders for what is not known.
// See [expr.Template.DryRun]. Its resources with targets go to every target.
func (r *Revision) ForDryRun() (*Revision, error) {
	revision, err := Load(r.data)
	if err != nil {
		return nil, err
	}
	for _, t := range revision.templates {
		t.DryRun()
	}
	for _, resource := range revision.Resources {
		if resource.Targets != nil {
			resource.Targets = labels.Everything()
		}
	}
	return revision, nil
}
