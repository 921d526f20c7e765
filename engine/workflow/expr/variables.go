package expr

import (
	"slices"
	"strings"
)

// The built-in variables. Every other variable is the id of a use or a resource.
const (
	VarSelf     = "self"
	VarPrevious = "previous"
	VarOutputs  = "outputs"
	VarRun      = "run"
	VarItem     = "item"
	VarIndex    = "index"
	VarEach     = "each"
	VarTarget   = "target"
)

var builtInVariables = []string{VarSelf, VarPrevious, VarOutputs, VarRun, VarItem, VarIndex, VarEach, VarTarget}

var celWords = strings.Fields(`true false null in as break const continue else for function if import let loop package namespace
		return var void while bool bytes double dyn int list map null_type optional_type string type uint`)

// IsReserved reports whether a name already means something in expressions, and so cannot be an id.
func IsReserved(name string) bool {
	return slices.Contains(builtInVariables, name) || slices.Contains(celWords, name)
}

// Scope gives the value of a variable, or false if it has none yet. It is asked only for what is read.
type Scope func(name string) (value any, ok bool)

// ItemVariables gives what is in scope for one of a forEach's items. The count shares the limit on cost among them.
func ItemVariables(item any, index, count int) map[string]any {
	return map[string]any{"item": item, "index": int64(index), itemsVariable: count}
}
