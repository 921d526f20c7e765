package expr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// A let value is no variable of a Scope. An expression that names one takes on its reads, and evaluates it in its own
// scope. So nothing outside this package needs to know whether a read was written in place or in a let.

// VarFiles is a variable only in a workflow that has files, since an id may have that name.
const VarFiles = "files"

// let is a named value.
type let struct {
	document.Node
	// root is nil until it is compiled.
	root *term
	typed
}

// lets holds a workflow's named values.
type lets struct {
	byName map[string]*let
	at     Options
	// trail names those that are being compiled. ordered has each after those that it reads.
	trail   []string
	ordered []*let

	outlines map[*term]*outline
	checked  map[letCheck]bool
}

func newLets() lets {
	return lets{byName: map[string]*let{}, outlines: map[*term]*outline{}, checked: map[letCheck]bool{}}
}

// letReads is what an expression takes from let values.
type letReads struct {
	// lets holds, by name, the part of each value that the expression reads.
	lets map[string]*term
	// definitions are those parts as they were written, and the parts that they read in turn.
	definitions []*term
	// sameAs and aliasOf are set if the expression is only a.b.c. The first is the part of a let value
	// that it names, and the second the part of a variable.
	sameAs  *term
	aliasOf *read
}

// DefineFiles makes an object of texts, in which nothing is evaluated, the value of files. It comes before CompileLets.
func (c *Compiler) DefineFiles(n document.Node) {
	root := &term{kind: objectTerm, Node: n}
	for _, name := range n.Keys() {
		root.keys = append(root.keys, &term{Node: n.Get(name).AtKey().WithValue(name)})
		root.children = append(root.children, &term{Node: n.Get(name)})
	}
	files := &let{Node: n, root: root}
	c.lets.byName[VarFiles], c.lets.ordered = files, append(c.lets.ordered, files)
}

// CompileLets compiles the named values, which come before all templates. Their names must be among the compiler's ids.
func (c *Compiler) CompileLets(values map[string]document.Node, at Options) {
	c.lets.at = at
	for name, n := range values {
		c.lets.byName[name] = &let{Node: n}
	}
	for _, name := range document.SortedKeys(values) {
		c.compileLet(name)
	}
}

// compileLet gives nil after reporting a cycle.
func (c *Compiler) compileLet(name string) *term {
	value, trail := c.lets.byName[name], c.lets.trail
	if value.root != nil {
		return value.root
	}
	if i := slices.Index(trail, name); i >= 0 {
		c.report.Errorf(value.Node, "is part of a cycle: %s -> %s", strings.Join(trail[i:], " -> "), name)
		return nil
	}
	c.lets.trail = append(c.lets.trail, name)
	value.root = c.term(&Template{}, value.Node, nil, c.lets.at)
	c.lets.trail, c.lets.ordered = trail, append(c.lets.ordered, value)
	return value.root
}

func (c *Compiler) isLet(name string) bool { return c.lets.byName[name] != nil }

// hidingLets keeps a let value from being taken for an object.
func (c *Compiler) hidingLets(at Options) Options {
	variable := at.Variable
	at.Variable = func(name string) Variable {
		if c.isLet(name) {
			return Variable{}
		}
		return variable(name)
	}
	return at
}

// resolveLets replaces an expression's reads of let values by what those read.
func (c *Compiler) resolveLets(e *expression, isFieldPath bool, at Options) {
	direct := e.reads
	if isFieldPath && len(direct) == 1 && !c.isLet(direct[0].Variable) && !at.Variable(direct[0].Variable).IsList {
		e.aliasOf = &direct[0]
	}
	paths, first := map[string]document.Paths{}, map[string]read{}
	for _, r := range slices.Backward(direct) {
		if c.isLet(r.Variable) {
			paths[r.Variable], first[r.Variable] = append(paths[r.Variable], r.Path), r
		}
	}
	if len(paths) == 0 {
		return
	}
	e.reads = slices.DeleteFunc(slices.Clone(direct), func(r read) bool { return c.isLet(r.Variable) })
	e.lets = map[string]*term{}
	for _, name := range document.SortedKeys(paths) {
		root := c.compileLet(name)
		if root == nil {
			continue
		}
		r := letResolver{Compiler: c, reader: e, from: first[name], isFieldPath: isFieldPath, seen: map[any]bool{}}
		e.lets[name] = r.partOf(root, paths[name].Minimal())
		e.reads = append(e.reads, r.reads...)
		r.redirectLookups(root, at)
	}
	if c.overBudget() {
		c.reportOverBudget(e)
	}
}

// letResolver follows one expression's reads of one let value.
type letResolver struct {
	*Compiler
	reader      *expression
	from        read
	isFieldPath bool

	reads []read
	seen  map[any]bool
}

// partOf cuts a value down to some paths, so that a field which is not read is neither evaluated nor depended on.
func (r *letResolver) partOf(t *term, paths document.Paths) *term {
	fields := r.outlineOf(t).fields
	if fields == nil || len(paths[0]) == 0 {
		r.include(t, paths)
		return t
	}
	below := map[string]document.Paths{}
	for _, path := range paths {
		below[path[0]] = append(below[path[0]], path[1:])
	}
	part := &term{kind: objectTerm, Node: t.Node}
	for _, key := range document.SortedKeys(below) {
		if i, ok := fields[key]; ok {
			part.keys = append(part.keys, t.keys[i])
			part.children = append(part.children, r.partOf(t.children[i], below[key]))
		}
	}
	return part
}

// include takes on all that a term reads. Of one that only names a part of a variable, just the paths within it are read.
func (r *letResolver) include(t *term, paths document.Paths) {
	r.addDefinitions(t)
	if r.isFieldPath && len(paths[0]) == 0 {
		r.reader.sameAs = t
	}
	for _, inner := range r.outlineOf(t).expressions {
		r.addDefinitions(inner.definitions...)
		if t.kind != expressionTerm || inner.aliasOf == nil {
			r.addReads(inner.reads...)
			continue
		}
		for _, path := range paths {
			narrowed := *inner.aliasOf
			narrowed.Path = slices.Concat(narrowed.Path, path)
			r.addReads(narrowed)
			if r.isFieldPath {
				r.reader.aliasOf = &narrowed
			}
		}
	}
}

func (r *letResolver) addDefinitions(terms ...*term) {
	for _, t := range terms {
		if r.isNew(t) {
			r.reader.definitions = append(r.reader.definitions, t)
		}
	}
}

func (r *letResolver) addReads(reads ...read) {
	for _, inner := range reads {
		if r.isNew([2]string{inner.Variable, inner.Path.String()}) {
			inner.offset, inner.through = r.from.offset, r.from.Variable
			r.reads = append(r.reads, inner)
		}
	}
}

// isNew counts what is taken on as an operation, or a few lines could make every expression read thousands of values.
func (r *letResolver) isNew(key any) bool {
	if r.seen[key] {
		return false
	}
	r.seen[key] = true
	r.operations++
	return true
}

// redirectLookups blames a key that a let value lacks on what the value was made from, so that a run waits for a live one.
func (r *letResolver) redirectLookups(root *term, at Options) {
	var live, other string
	for _, inner := range r.reads {
		if at.Variable(inner.Variable).IsLive {
			live = cmp.Or(live, inner.Variable)
		}
		other = cmp.Or(other, inner.Variable)
	}
	for _, l := range r.reader.lookups {
		if l.variable != r.from.Variable {
			continue
		}
		if e := root.expression; e != nil && e.aliasOf != nil {
			l.text = append(document.Path{e.aliasOf.Variable}, e.aliasOf.Path...).String() + strings.TrimPrefix(l.text, l.variable)
		}
		l.variable, l.live, l.path = cmp.Or(live, other, l.variable), live != "", nil
	}
}

// outline is worked out once for each term, however many expressions read it.
type outline struct {
	expressions []*expression
	// fields gives the position of each key. It is nil unless the term is an object whose keys are all literal.
	fields map[string]int
}

func (c *Compiler) outlineOf(t *term) *outline {
	if known := c.lets.outlines[t]; known != nil {
		return known
	}
	found := &outline{expressions: t.appendExpressions(nil)}
	if t.hasLiteralKeys() {
		found.fields = map[string]int{}
		for i, key := range t.keys {
			found.fields[key.Text()] = i
		}
	}
	c.lets.outlines[t] = found
	return found
}

func (t *term) hasLiteralKeys() bool {
	return t.kind == objectTerm && !slices.ContainsFunc(t.keys, func(key *term) bool { return key.kind != literalTerm })
}

func (t *term) appendExpressions(list []*expression) []*expression {
	if t.expression != nil {
		return append(list, t.expression)
	}
	for _, part := range slices.Concat(t.keys, t.children) {
		list = part.appendExpressions(list)
	}
	return list
}

// refusal says why an expression may not make one of its reads, or gives "".
func (c *Compiler) refusal(r read, at Options) string {
	reason := at.Refuse(r.Read)
	switch {
	case r.through == "":
		return reason
	case c.lets.at.Refuse(r.Read) != "": // reported where the value is written
		return ""
	case reason != "":
		return fmt.Sprintf("through let.%s: %s", r.through, reason)
	case at.Variable(r.Variable).IsList != c.lets.at.Variable(r.Variable).IsList:
		return fmt.Sprintf("let.%s reads the list of all copies of %s, and here only one target's copy can be seen; read %[2]s itself", r.through, r.Variable)
	}
	return ""
}

// Definitions gives the let values and files that the template reads, however indirectly, as they
// were written. The keys are like "let.host". A nil Template reads none.
func (t *Template) Definitions() map[string]any {
	return t.definitions(func(*expression) bool { return true })
}

// DefinitionsAt is [Template.Definitions] for one field of the template, given by its path.
func (t *Template) DefinitionsAt(path ...string) map[string]any {
	return t.definitions(func(e *expression) bool { return e.Field == t.root.At(path).Field })
}

func (t *Template) definitions(counts func(*expression) bool) map[string]any {
	if t == nil {
		return nil
	}
	var found map[string]any
	for _, e := range t.expressions {
		if len(e.definitions) == 0 || !counts(e) {
			continue
		}
		if found == nil {
			found = map[string]any{}
		}
		for _, definition := range e.definitions {
			found[definition.Field] = definition.Value
		}
	}
	return found
}

// FullSource is [Template.Source], followed by that of each of the template's definitions.
func (t *Template) FullSource() string {
	sources, definitions := []string{t.Source()}, t.Definitions()
	for _, field := range document.SortedKeys(definitions) {
		sources = append(sources, sourceOf(definitions[field]))
	}
	return strings.Join(sources, "\n")
}

// LetReading gives the name of a let value through which the template reads a variable, or "".
func (t *Template) LetReading(variable string) string {
	if t == nil {
		return ""
	}
	for _, e := range t.expressions {
		if i := slices.IndexFunc(e.reads, func(r read) bool { return r.Variable == variable && r.through != "" }); i >= 0 {
			return e.reads[i].through
		}
	}
	return ""
}

// contains reports whether some text is in the expression, or in a let value that it reads.
func (e *expression) contains(text string) bool {
	return strings.Contains(e.source, text) || slices.ContainsFunc(e.definitions, func(t *term) bool { return strings.Contains(sourceOf(t.Value), text) })
}
