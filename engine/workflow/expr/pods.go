package expr

import (
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
)

const podsFunction = "pods"

// PodsVariable names the variable that pods(ID) stands for. As a variable, it shows among a template's reads.
func PodsVariable(id string) string { return podsFunction + "(" + id + ")" }

// PodsOf gives the ID of such a variable.
func PodsOf(variable string) (id string, isPods bool) {
	id, isPods = strings.CutPrefix(variable, podsFunction+"(")
	return strings.TrimSuffix(id, ")"), isPods
}

func podsMacro() cel.EnvOption {
	return cel.Macros(cel.GlobalMacro(podsFunction, 1, func(factory cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *common.Error) {
		id := args[0].AsIdent()
		if id == "" {
			return nil, factory.NewError(args[0].ID(), "pods takes the id of a resource, as in pods(servers); to have only some, filter its result")
		}
		return factory.NewIdent(PodsVariable(id)), nil
	}))
}
