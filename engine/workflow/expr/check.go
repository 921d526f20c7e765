package expr

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Types holds the schemas that a template is checked against. A nil schema allows anything.
type Types struct {
	Variable func(name string) *schema.Schema
	Result   *schema.Schema
	// IsPartial lets the result leave out required fields.
	IsPartial bool
}

// Check reports where a template does not suit its schemas. It changes nothing in how the template runs.
// For a template that is one expression it gives the schema of the result, as far as that is known.
func (c *Compiler) Check(t *Template, types Types) *schema.Schema {
	return c.checkTerm(t.root, types, types.Result)
}

func (c *Compiler) checkTerm(t *term, at Types, want *schema.Schema) *schema.Schema {
	switch t.kind {
	case expressionTerm:
		return c.checkExpression(t.expression, at, want, false)
	case literalTerm:
		if t.Present() {
			want.Validate(c.report, t.Node)
		}
		return nil
	default:
	}
	if !want.Accepts(document.TypeOf(t.Value)) {
		hint := ""
		if t.kind == textTerm {
			hint = "; only a field that is one ${} and nothing else keeps its type"
		}
		c.report.Errorf(t.Node, "%s%s", want.Mismatch(t.Value), hint)
		want = nil
	}
	for i, child := range t.children {
		switch t.kind {
		case listTerm:
			c.checkTerm(child, at, want.Element())
		case objectTerm:
			c.checkField(t.keys[i], child, at, want)
		default:
			if child.kind == expressionTerm {
				c.checkExpression(child.expression, at, nil, true)
			}
		}
	}
	if t.kind == objectTerm && !at.IsPartial {
		c.checkRequired(t, want)
	}
	return nil
}

func (c *Compiler) checkField(key, value *term, at Types, object *schema.Schema) {
	if key.kind != literalTerm {
		c.checkTerm(key, at, nil)
		if object != nil {
			object = object.AdditionalProperties
		}
		c.checkTerm(value, at, object)
		return
	}
	want, ok := object.Field(key.Text())
	if !ok {
		c.report.KeyErrorf(value.Node, "%s", object.UnknownField(key.Text()))
	}
	c.checkTerm(value, at, want)
}

// checkRequired only warns: admission may fill a field in, and some built-in schemas ask for more than is enforced.
func (c *Compiler) checkRequired(t *term, want *schema.Schema) {
	if want == nil || slices.ContainsFunc(t.keys, func(key *term) bool { return key.kind != literalTerm }) {
		return
	}
	for _, name := range want.Required {
		property, _ := want.Field(name)
		if !t.Get(name).Present() && (property == nil || property.Default == nil) && document.Nearest(name, t.Keys()) == "" {
			c.report.Warnf(t.Get(name), "is required")
		}
	}
}

const seededStringFunction = "random.seededString"

var (
	// addressKey matches the keys that stand beside a credential in a Secret and are not one.
	addressKey = regexp.MustCompile(`(?i)(^|[-_.])(user(name)?|host(name)?|port|database|db(name)?|namespace|type|provider|region|bucket|ca\.crt|tls\.crt)$`)
	// credentialKey matches the keys that say that they hold one.
	credentialKey = regexp.MustCompile(`(?i)(password|passwd|passphrase|secret|token|[-_.]key|apikey)$`)
)

// CheckSecret warns of the values in a Secret that anyone who reads a history or an export can learn.
func (c *Compiler) CheckSecret(t *Template) {
	if !t.isSecret || t.root.kind != objectTerm {
		return
	}
	for i, section := range t.root.children {
		if name := t.root.keys[i].Text(); name != "data" && name != "stringData" {
			continue
		}
		if section.kind != objectTerm {
			c.checkSecretValue("", section)
		}
		for j, key := range section.keys {
			c.checkSecretValue(key.Text(), section.children[j])
		}
	}
}

func (c *Compiler) checkSecretValue(key string, value *term) {
	const remedy = "use ${randomSecret(32)}, or ${secretValue(name, key)} to copy another Secret's value"
	seeded, reads := false, false
	for _, piece := range append([]*term{value}, value.children...) {
		if e := piece.expression; e != nil {
			if e.program == nil {
				return // its error has been reported
			}
			seeded = seeded || e.contains(seededStringFunction)
			reads = reads || len(e.reads) > 0
		}
	}
	switch {
	case addressKey.MatchString(key) || value.Text() == "":
	case seeded:
		c.report.Warnf(value.Node, "anyone can work out a %s, and it is kept in every history and export; %s", seededStringFunction, remedy)
	case value.callsSecret:
	case !reads:
		c.report.Warnf(value.Node, "a literal value is kept in every history and export; %s", remedy)
	case credentialKey.MatchString(key):
		c.report.Warnf(value.Node, "what an expression gives is kept in every history and export; %s", remedy)
	}
}

// checkResult checks that what an expression gives suits its field. part is the path to e within the result.
func (t *typeChecker) checkResult(e ast.Expr, want *schema.Schema, part string) {
	if want == nil {
		return
	}
	call := e.AsCall()
	item, collects := ast.Expr(nil), false
	if e.Kind() == ast.ComprehensionKind {
		item, collects = appendedItem(e.AsComprehension())
	}
	switch {
	case call.FunctionName() == operators.Conditional:
		t.checkResult(call.Args()[1], want, part)
		t.checkResult(call.Args()[2], want, part)
	case call.FunctionName() == operators.Add && want.Type == document.TypeArray:
		t.checkResult(call.Args()[0], want, part)
		t.checkResult(call.Args()[1], want, part)
	case collects && want.Type == document.TypeArray:
		t.checkResult(item, want.Items, part+"[*]")
	case e.Kind() == ast.ListKind && want.Type == document.TypeArray:
		for _, element := range e.AsList().Elements() {
			t.checkResult(element, want.Items, part+"[*]")
		}
	case e.Kind() == ast.MapKind && want.Type == document.TypeObject:
		for _, entry := range e.AsMap().Entries() {
			t.checkEntry(entry.AsMapEntry(), want, part)
		}
	default:
		if problem := incompatibility(t.schemaAt(e), want, part, map[[2]*schema.Schema]bool{}); problem != "" {
			t.expressionErrorf(t.subject, 0, "%s", problem)
		}
	}
}

func (t *typeChecker) checkEntry(entry ast.MapEntry, want *schema.Schema, part string) {
	key, isLiteral := stringLiteral(entry.Key())
	if !isLiteral {
		t.checkResult(entry.Value(), want.AdditionalProperties, part+"[*]")
		return
	}
	property, ok := want.Field(key)
	if !ok {
		t.expressionErrorf(t.subject, t.offset(entry.Key()), "%s: %s", document.JoinField(part, key), want.UnknownField(key))
	}
	t.checkResult(entry.Value(), property, document.JoinField(part, key))
}

// incompatibility says why no value of one schema could suit another, or gives "". A field that only the first
// has is allowed, since it may never be set.
func incompatibility(have, want *schema.Schema, part string, seen map[[2]*schema.Schema]bool) string {
	if have == nil || want == nil || have == want || have.Type == "" || have.IntOrString || seen[[2]*schema.Schema{have, want}] {
		return ""
	}
	seen[[2]*schema.Schema{have, want}] = true
	if !want.Accepts(have.Type) && (have.Type != document.TypeNumber || want.Type != document.TypeInteger) {
		problem := fmt.Sprintf("must be %s, but the expression gives %s", want.Expected(), have.Expected())
		if part != "" {
			problem = part + " " + problem
		}
		switch {
		case want.Type == document.TypeString && have.Type != document.TypeArray && have.Type != document.TypeObject:
			problem += "; convert it with string()"
		case want.Type == document.TypeInteger && have.Type == document.TypeString:
			problem += "; convert it with int()"
		}
		return problem
	}
	problem := cmp.Or(incompatibility(have.Items, want.Items, part+"[*]", seen), incompatibility(have.AdditionalProperties, want.AdditionalProperties, part+"[*]", seen))
	for _, name := range document.SortedKeys(have.Properties) {
		property, _ := want.Field(name)
		problem = cmp.Or(problem, incompatibility(have.Properties[name], property, document.JoinField(part, name), seen))
	}
	return problem
}
