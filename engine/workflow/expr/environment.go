package expr

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// baseEnvironment has every function and no variable. The libraries' versions are pinned, so that a newer cel-go
// does not change what a stored revision means.
var baseEnvironment = sync.OnceValue(func() *cel.Env {
	return must(cel.NewEnv(slices.Concat([]cel.EnvOption{
		cel.EagerlyValidateDeclarations(true),
		cel.DefaultUTCTimeZone(true),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(cel.OptionalTypesVersion(2)),
		cel.ParserRecursionLimit(document.MaxNesting),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(ext.StringsVersion(5)),
		ext.Lists(ext.ListsVersion(3)),
		ext.Sets(),
		ext.Math(ext.MathVersion(2)),
		ext.Bindings(ext.BindingsVersion(0)),
		ext.TwoVarComprehensions(),
		ext.Encoders(ext.EncodersVersion(0)),
		library.Lists(library.ListsVersion(1)),
		library.URLs(),
		library.Regex(),
		library.Quantity(),
		library.IP(),
		library.CIDR(),
		library.Format(),
		library.SemverLib(library.SemverVersion(1)),
		chargeDeclaration(),
		podsMacro(),
	}, functions(), secretFunctions(), typingFunctions())...))
})

func environment(variables []string) *cel.Env {
	options := make([]cel.EnvOption, len(variables))
	for i, name := range variables {
		options[i] = cel.Variable(name, cel.DynType)
	}
	return must(baseEnvironment().Extend(options...))
}

// must is for declarations that are fixed when the program is built.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// callable matches the functions that an expression can name, as operators and internal functions cannot be.
var callable = regexp.MustCompile(`^[A-Za-z]\w*$`)

// functionNames holds the full names of the functions and macros, by the part after the last dot.
var functionNames = sync.OnceValue(func() map[string][]string {
	macros := []string{"has", "all", "exists", "exists_one", "map", "filter", "transformList", "transformMap", "transformMapEntry", "sortBy", "cel.bind", podsFunction}
	names := map[string][]string{}
	for _, name := range slices.Concat(macros, document.SortedKeys(baseEnvironment().Functions())) {
		if last := name[strings.LastIndexByte(name, '.')+1:]; callable.MatchString(last) {
			names[last] = append(names[last], name)
		}
	}
	return names
})

// function declares a global function. CEL checks the arguments' types before it calls run.
func function(name string, result *cel.Type, run func(args ...ref.Val) ref.Val, parameters ...*cel.Type) cel.EnvOption {
	return cel.Function(name, cel.Overload(fmt.Sprint("reckon_", name, parameters), parameters, result, cel.FunctionBinding(run)))
}

func stringOf(value ref.Val) string {
	text, _ := value.(types.String)
	return string(text)
}

func intOf(value ref.Val) int64 {
	number, _ := value.(types.Int)
	return int64(number)
}

// opaque is a CEL value that can only be passed along.
type opaque struct{ of *types.Type }

// omitted is what omit() gives.
var omitted any = opaque{cel.OpaqueType("reckon.Omitted")}

func (o opaque) ConvertToNative(reflect.Type) (any, error) {
	return nil, fmt.Errorf("a %s cannot be converted", o.of)
}

func (o opaque) ConvertToType(to ref.Type) ref.Val {
	if to == types.TypeType {
		return o.of
	}
	return types.NewErr("a %s cannot be converted", o.of)
}

func (o opaque) Equal(other ref.Val) ref.Val { return types.Bool(other == ref.Val(o)) }
func (o opaque) Type() ref.Type              { return o.of }
func (o opaque) Value() any                  { return o }
