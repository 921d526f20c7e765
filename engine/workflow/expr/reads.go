package expr

import (
	"maps"
	"slices"
	"strconv"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// analysis is what is known of an expression without running it.
type analysis struct {
	reads                    []read
	lookups                  []*lookup
	callsSecret, callsRandom bool
	callsSecretValue         bool
	// itemsFrom is the id whose objects a forEach passes on unchanged. Only what item reads of them is read.
	itemsFrom string
}

// Read is a part of a variable that an expression depends on, with all that is inside it.
type Read struct {
	Variable string
	// Path is within each element, if the variable is a list of objects.
	Path document.Path
}

// read is a Read with how it was written, and at which character.
type read struct {
	Read
	text   string
	offset int
	// through is the let value that makes the read, if the expression does not itself.
	through string
}

// lookup is a place where a key or index may turn out to be absent.
type lookup struct {
	variable, text string
	// key is "" if it is computed.
	key string
	// Path leads from the root to the key, if that is known.
	path document.Path
	live bool
}

// origin says where a value came from. The zero origin is no variable.
type origin struct {
	read
	// unrecorded means that the value is the one at Path, and is not yet among the reads: a longer path may follow.
	unrecorded bool
	// isList marks a list of the variable's objects, and element a value from inside one of those.
	isList, element bool
	// chain holds the lookups that led here. An error in any of them names the whole path.
	chain []*lookup
}

type readFinder struct {
	analysis
	ids       []string
	at        Options
	positions *ast.SourceInfo
}

func (c *Compiler) findReads(tree *ast.AST, at Options) analysis {
	a := readFinder{ids: c.ids, at: at, positions: tree.SourceInfo()}
	if result := a.walk(tree.Expr(), nil); at.IsForEach && result.isList {
		a.itemsFrom = a.count(result).Variable
	} else {
		a.use(result)
	}
	return a.analysis
}

// use records that the whole of a value is read.
func (a *readFinder) use(o origin) origin {
	if o.unrecorded {
		a.reads = append(a.reads, o.read)
	}
	return origin{read: o.read}
}

// count records that only the existence or number of objects is read. Their names stand for that.
func (a *readFinder) count(o origin) origin {
	if o.unrecorded && len(o.Path) == 0 && a.at.Variable(o.Variable).IsObject {
		o.Path = document.Path{"metadata", "name"}
	}
	return a.use(o)
}

func (a *readFinder) isLive(variable string) bool { return a.at.Variable(variable).IsLive }

// likelierMissing picks the origin of a value made from two. It prefers a live one, whose fields may yet be filled in.
func (a *readFinder) likelierMissing(first, second origin) origin {
	if first.Variable == "" || !a.isLive(first.Variable) && a.isLive(second.Variable) {
		return second
	}
	return first
}

func (a *readFinder) walk(e ast.Expr, locals map[string]origin) origin {
	var from origin
	switch e.Kind() {
	case ast.IdentKind:
		return a.variable(e, locals)
	case ast.SelectKind:
		selection := e.AsSelect()
		from = a.field(a.walk(selection.Operand(), locals), selection.FieldName(), !selection.IsTestOnly())
		if selection.IsTestOnly() {
			return a.use(from)
		}
	case ast.CallKind:
		return a.call(e.AsCall(), locals)
	case ast.ComprehensionKind:
		return a.comprehension(e.AsComprehension(), locals)
	default:
		for _, part := range operands(e) {
			from = a.likelierMissing(from, a.use(a.walk(part, locals)))
		}
	}
	return from
}

func (a *readFinder) variable(e ast.Expr, locals map[string]origin) origin {
	name := e.AsIdent()
	if local, ok := locals[name]; ok {
		return local
	}
	if name[0] == '.' {
		name = name[1:] // CEL's way past a local of the same name
	}
	if !slices.Contains(a.ids, name) && !slices.Contains(builtInVariables, name) {
		return origin{} // the name of a type
	}
	offsets, _ := a.positions.GetOffsetRange(e.ID())
	return origin{read: read{Read: Read{Variable: name}, text: name, offset: int(offsets.Start)}, unrecorded: true, isList: a.at.Variable(name).IsList}
}

func (a *readFinder) field(o origin, key string, canFail bool) origin {
	if o.isList {
		o = a.use(o)
	}
	if o.unrecorded {
		o.Path = o.Path.Child(key)
	}
	o.text = document.JoinField(o.text, key)
	if canFail {
		a.addLookup(&o, key)
	}
	return o
}

func (a *readFinder) addLookup(o *origin, key string) {
	if o.Variable == "" {
		return
	}
	l := &lookup{variable: o.Variable, key: key, live: a.isLive(o.Variable)}
	if o.unrecorded && !o.element {
		l.path = o.Path
	}
	a.lookups = append(a.lookups, l)
	o.chain = append(o.chain, l)
	for _, earlier := range o.chain {
		earlier.text = o.text
	}
}

// elementOf gives the origin of one element of a list, or one value of a map.
func (a *readFinder) elementOf(o origin, label string) origin {
	if o.isList {
		a.count(o)
		o.isList, o.element = false, true
	} else {
		chain := o.chain
		o = a.use(o)
		o.chain = chain
	}
	o.text += "[" + label + "]"
	return o
}

func (a *readFinder) call(call ast.CallExpr, locals map[string]origin) origin {
	args := arguments(call)
	switch name := call.FunctionName(); name {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return a.index(a.walk(args[0], locals), args[1], name == operators.Index, locals)
	case operators.In:
		// If the value is a list after all, a projection keeps the whole of it.
		if key, ok := stringLiteral(args[0]); ok {
			return a.use(a.field(a.walk(args[1], locals), key, false))
		}
	case operators.Equals, operators.NotEquals:
		for i, arg := range args {
			if isNull(arg) {
				return a.count(a.walk(args[1-i], locals))
			}
		}
	case "size":
		list := a.walk(args[0], locals)
		if list.isList {
			return a.count(list)
		}
		return a.use(list)
	case secretValueFunction, randomSecretFunction:
		a.callsSecret, a.callsRandom = true, a.callsRandom || name == randomSecretFunction
		a.callsSecretValue = a.callsSecretValue || name == secretValueFunction
	}
	var from origin
	for _, arg := range args {
		from = a.likelierMissing(from, a.use(a.walk(arg, locals)))
	}
	return from
}

func (a *readFinder) index(o origin, index ast.Expr, canFail bool, locals map[string]origin) origin {
	if key, ok := stringLiteral(index); ok {
		return a.field(o, key, canFail)
	}
	key, label := "", "..."
	if number, ok := index.AsLiteral().(types.Int); ok {
		key = strconv.FormatInt(int64(number), 10)
		label = key
	}
	a.use(a.walk(index, locals))
	o = a.elementOf(o, label)
	if canFail {
		a.addLookup(&o, key)
	}
	return o
}

func (a *readFinder) comprehension(loop ast.ComprehensionExpr, outer map[string]origin) origin {
	over, start := a.walk(loop.IterRange(), outer), a.use(a.walk(loop.AccuInit(), outer))
	element := a.elementOf(over, "*")
	element.chain = nil
	locals := map[string]origin{}
	maps.Copy(locals, outer)
	locals[loop.AccuVar()] = start
	after := maps.Clone(locals)
	locals[loop.IterVar()] = element
	if loop.HasIterVar2() {
		locals[loop.IterVar()], locals[loop.IterVar2()] = origin{}, element
	}
	a.use(a.walk(loop.LoopCondition(), locals))
	if test, ok := filterTest(loop); ok && over.isList {
		a.use(a.walk(test, locals))
		over.chain = nil
		return over // still a list of the same objects, so later reads narrow it
	}
	step := a.use(a.walk(loop.LoopStep(), locals))
	return a.likelierMissing(a.likelierMissing(origin{read: over.read}, step), a.use(a.walk(loop.Result(), after)))
}

// filterTest recognises what the filter macro expands to: test ? result + [element] : result.
func filterTest(loop ast.ComprehensionExpr) (ast.Expr, bool) {
	step := loop.LoopStep().AsCall()
	item, collects := appendedItem(loop)
	if !collects || step.FunctionName() != operators.Conditional || loop.HasIterVar2() {
		return nil, false
	}
	return step.Args()[0], item.AsIdent() == loop.IterVar()
}

// findMissing finds the lookup that failed on a key. Of several candidates a live one wins, so that the run waits.
func (a *analysis) findMissing(key string, scope Scope) *MissingError {
	var best *lookup
	bestScore := 0
	for _, l := range a.lookups {
		if l.key != key && l.key != "" {
			continue
		}
		score := 1
		if l.path != nil {
			root, _ := scope(l.variable)
			_, hasParent := l.path[:len(l.path)-1].Get(root)
			if _, present := l.path.Get(root); present || !hasParent {
				continue
			}
		}
		if l.key == key {
			score += 2
		}
		if l.live {
			score++
		}
		if score > bestScore {
			best, bestScore = l, score
		}
	}
	if best == nil {
		return nil
	}
	return &MissingError{Root: best.variable, Path: best.text}
}
