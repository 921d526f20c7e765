package workflow

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Compile checks a Workflow and reports all its problems at once. The revision is nil if any of them is an error.
// With nil schemas, expressions are still checked against what the workflow itself defines.
func Compile(doc Document, schemas Schemas) (*Revision, Problems) {
	c := compile(doc)
	if c.env != nil {
		c.check(schemas)
	}
	if c.errors > 0 {
		return nil, c.sorted()
	}
	return c.revision, c.sorted()
}

// Load restores a revision from its Bytes. It leaves out the checks that running does not need.
func Load(data []byte) (*Revision, error) {
	value, err := decodeJSON(data)
	if err != nil {
		return nil, fmt.Errorf("read a stored revision: %w", err)
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("read a stored revision: not a Workflow")
	}
	c := compile(Document{Object: object})
	if c.errors > 0 {
		return nil, fmt.Errorf("read a stored revision: %w", c.sorted().Errors())
	}
	return c.revision, nil
}

// compiler builds a revision. It goes on past a fault wherever it can, so that one pass finds them all.
type compiler struct {
	*report
	revision *Revision
	spec     node
	env      *cel.Env
	types    *shortSchema
	// objects holds the uses and resources by id.
	objects   map[string]declared
	templates []*Template
	// expressions and operations count what has been parsed.
	expressions, operations int
	watched                 []watchedPath
	// floats holds the schemas of the variables that have float fields.
	floats fields
}

// declared is what must be known of a use or resource before any expression is compiled.
type declared struct {
	node
	kind                   Kind
	isUse, many, hasTarget bool
}

// watchedPath is an entry of onChange.
type watchedPath struct {
	node
	path Path
}

func compile(doc Document) *compiler {
	c := &compiler{report: &report{source: doc.source}, revision: &Revision{Selector: labels.Everything()}, floats: fields{}}
	if !c.envelope(doc) {
		return c
	}
	c.validate(c.spec, format())
	if c.tooMany() {
		return c
	}
	c.declare()
	c.kind()
	c.access()
	c.uses()
	c.resources()
	c.plans()
	c.formerly()
	c.status()
	c.collectReads()
	c.keepSources()
	c.collectWaitReads()
	c.collectSecretReads()
	return c
}

// envelope checks what surrounds the spec, and names the revision.
func (c *compiler) envelope(doc Document) bool {
	root := node{value: doc.Object, place: doc.place}
	for _, want := range [][2]string{{"apiVersion", apiGroup + "/" + apiVersion}, {"kind", workflowKind}} {
		if field := root.get(want[0]); field.text() != want[1] {
			c.errorf(field, "must be %s", want[1])
		}
	}
	for _, key := range root.keys() {
		if known := []string{"apiVersion", "kind", "metadata", "spec", "status"}; !slices.Contains(known, key) {
			c.keyErrorf(root.get(key), "no such field%s", suggest(key, known))
		}
	}
	name := root.get("metadata").get("name")
	if !name.present() {
		c.errorf(name, "is required")
	} else if len(validation.IsDNS1123Subdomain(name.text())) > 0 {
		c.errorf(name, "must be lower-case letters, digits, - and ., and start and end with a letter or digit")
	}
	spec := root.get("spec")
	if !spec.isObject() {
		c.errorf(spec, "must be an object with defines or attachesTo")
		return false
	}
	value, err := canonical(spec.value, 1)
	var data []byte
	if err == nil {
		data, err = encodeJSON(map[string]any{
			"apiVersion": apiGroup + "/" + apiVersion, "kind": workflowKind, "metadata": map[string]any{"name": name.text()}, "spec": value,
		})
	}
	if err == nil && len(data) > maxDefinitionBytes {
		err = fmt.Errorf("takes %d bytes as JSON, over the limit of %d MiB; split it into several workflows", len(data), maxDefinitionBytes>>20)
	}
	if err != nil {
		c.keyErrorf(spec, "%v", err)
		return false
	}
	sum := sha256.Sum256(data)
	c.revision.Name, c.revision.Hash, c.revision.data = name.text(), hex.EncodeToString(sum[:8]), data
	c.spec = node{value: value, place: spec.place}
	return true
}

// tooMany reports whether a list is over its limit, which validate has already said.
func (c *compiler) tooMany() bool {
	plans := c.spec.get("plans").items()
	return len(c.spec.get("uses").items()) > maxUses || len(c.spec.get("resources").items()) > maxResources || len(plans) > maxPlans ||
		slices.ContainsFunc(plans, func(plan node) bool { return len(plan.get("steps").items()) > maxSteps })
}

var (
	idPattern   = regexp.MustCompile(`^[A-Za-z](\w{0,61}[A-Za-z0-9])?$`)
	namePattern = regexp.MustCompile(`^[A-Za-z0-9]([-\w]{0,61}[A-Za-z0-9])?$`)
	celWords    = strings.Fields(`true false null in as break const continue else for function if import let loop package namespace
		return var void while bool bytes double dyn int list map null_type optional_type string type uint`)
)

// IsReserved reports whether a name already means something in expressions, and so cannot be an id.
func IsReserved(name string) bool {
	return slices.Contains(builtInVariables, name) || slices.Contains(celWords, name)
}

// declare gathers the ids, and makes the environment in which expressions are compiled.
func (c *compiler) declare() {
	c.objects = map[string]declared{}
	for _, n := range c.spec.get("uses").items() {
		c.declareID(declared{node: n, kind: c.kindAt(n.get("ref")), isUse: true, many: !n.get("ref").get("name").present()})
	}
	for _, n := range c.spec.get("resources").items() {
		template := n.get("template")
		for _, key := range []string{"apiVersion", "kind"} {
			if field := template.get(key); template.isObject() && typeOf(field.value) != typeString {
				c.errorf(field, "is required, as text")
			}
		}
		c.declareID(declared{node: n, kind: c.kindAt(template), many: n.get("forEach").present(), hasTarget: n.get("targets").present()})
	}
	c.env = environment(slices.Concat(builtInVariables, sortedKeys(c.objects)))
}

func (c *compiler) declareID(d declared) {
	n := d.get("id")
	id, ok := n.value.(string)
	switch _, taken := c.objects[id]; {
	case !ok:
	case !idPattern.MatchString(id):
		c.errorf(n, "%q cannot be used in expressions; use up to 63 letters and digits, starting with a letter, as in myService", id)
	case IsReserved(id):
		c.errorf(n, "%s already means something in expressions; choose another id", id)
	case taken:
		c.errorf(n, "%s is the id of another use or resource", id)
	default:
		c.objects[id] = d
	}
}

// kindAt reads the apiVersion and kind of an object or a reference.
func (c *compiler) kindAt(n node) Kind {
	version, kind := n.get("apiVersion"), n.get("kind")
	parsed, err := schema.ParseGroupVersion(version.text())
	switch {
	case typeOf(version.value) != typeString || typeOf(kind.value) != typeString:
	case strings.Contains(version.text()+kind.text(), "${"):
		c.errorf(kind, "apiVersion and kind cannot hold expressions; declare one for each kind, with when")
	case err != nil || len(validation.IsDNS1035Label(parsed.Version)) > 0 || parsed.Group != "" && len(validation.IsDNS1123Subdomain(parsed.Group)) > 0:
		c.errorf(version, "%q is not an API version such as v1 or apps/v1", version.text())
	case len(validation.IsDNS1035Label(strings.ToLower(kind.text()))) > 0:
		c.errorf(kind, "%q is not a kind such as ConfigMap", kind.text())
	default:
		return Kind{parsed.Group, parsed.Version, kind.text()}
	}
	return Kind{}
}

func (c *compiler) access() {
	c.revision.OtherNamespaces = c.spec.get("otherNamespaces").flag()
	if account := c.spec.get("serviceAccount"); account.present() {
		namespace := c.name(account.get("namespace"), validation.IsDNS1123Label)
		c.revision.User = "system:serviceaccount:" + namespace + ":" + c.name(account.get("name"), validation.IsDNS1123Subdomain)
	}
}

func (c *compiler) collectReads() {
	r := c.revision
	r.reads = map[string]Paths{}
	for _, t := range c.templates {
		if t == r.status {
			continue
		}
		for _, e := range t.expressions {
			for _, read := range e.reads {
				if id := t.site.objectOf(read.root); id != "" {
					r.reads[id] = append(r.reads[id], read.path)
				} else if read.root == varOutputs {
					r.reads[varOutputs] = append(r.reads[varOutputs], read.path)
				}
			}
		}
	}
	for _, plan := range r.Plans {
		for _, path := range plan.OnChange {
			r.reads[path[0]] = append(r.reads[path[0]], path[1:])
		}
	}
	for id, paths := range r.reads {
		r.reads[id] = paths.minimal()
	}
}
