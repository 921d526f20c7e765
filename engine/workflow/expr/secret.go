package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
)

const (
	secretValueFunction  = "secretValue"
	randomSecretFunction = "randomSecret"
)

// secretType has no operations, and no other value converts to it, so nothing that a user writes in an instance
// can pass for a reference to a Secret.
var secretType = cel.OpaqueType("reckon.Secret")

var errSecretMisplaced = errors.New("secretValue and randomSecret work only as the whole of a ${} in a value of a Secret's data or stringData, or, for secretValue, of an HTTP request")

type secretReference struct {
	opaque
	part events.SecretPart
}

func secretFunctions() []cel.EnvOption {
	return []cel.EnvOption{
		function(secretValueFunction, secretType, func(args ...ref.Val) ref.Val {
			name, key := stringOf(args[0]), stringOf(args[1])
			if len(validation.IsDNS1123Subdomain(name))+len(validation.IsConfigMapKey(key)) > 0 {
				return types.NewErr("secretValue(%q, %q): not a valid name and key of a Secret", name, key)
			}
			return secretReference{opaque{secretType}, events.SecretPart{Secret: name, Key: key}}
		}, cel.StringType, cel.StringType),
		function(randomSecretFunction, secretType, func(args ...ref.Val) ref.Val {
			length := intOf(args[0])
			if length < 1 || length > maxRandomLength {
				return types.NewErr("randomSecret: the length must be from 1 to %d", maxRandomLength)
			}
			return secretReference{opaque{secretType}, events.SecretPart{Random: int(length)}}
		}, cel.IntType),
	}
}

// checkSecretPlacement refuses a secret anywhere but where the executor can resolve it.
func (c *Compiler) checkSecretPlacement(e *expression, at Options, path document.Path, alone bool) {
	switch {
	case !e.callsSecret:
	case at.IsRequest:
		c.checkSecretInRequest(e, path)
	case at.IsChart:
		c.checkSecretInChart(e, path)
	case !at.IsSecret || len(path) != 2 || path[0] != "data" && path[0] != "stringData" || !e.givesSecret:
		c.expressionErrorf(e, 0, "%v", errSecretMisplaced)
	case !alone && e.callsRandom:
		c.expressionErrorf(e, 0, "randomSecret must be the whole value; give it a key of its own, and use secretValue in another Secret to put text round it")
	case !alone && path[0] == "data":
		c.expressionErrorf(e, 0, "secretValue can be mixed with text only in stringData")
	}
}

// secretField evaluates a value that calls a secret function. It gives no parts if the value is plain after all.
func (ev *evaluation) secretField(t *term) (plain any, parts []events.SecretPart, err error) {
	pieces := t.children
	if t.kind == expressionTerm {
		pieces = []*term{t}
	}
	var text strings.Builder
	for _, piece := range pieces {
		value, err := ev.value(piece)
		if err != nil {
			return nil, nil, err
		}
		if reference, ok := value.(secretReference); ok {
			parts = append(withText(parts, text.String()), reference.part)
			text.Reset()
			continue
		}
		if t.kind == expressionTerm {
			return value, nil, nil
		}
		more, err := pieceText(value)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", t.Field, err)
		}
		text.WriteString(more)
	}
	if parts == nil {
		return text.String(), nil, nil
	}
	return nil, withText(parts, text.String()), nil
}

// GeneratesSecret reports whether the template calls randomSecret.
func (t *Template) GeneratesSecret() bool {
	return slices.ContainsFunc(t.expressions, func(e *expression) bool { return e.callsRandom })
}

// CopiesSecret reports whether the template calls secretValue.
func (t *Template) CopiesSecret() bool {
	return slices.ContainsFunc(t.expressions, func(e *expression) bool { return e.callsSecretValue })
}

// choosesSecret reports whether an expression is a secret function, or a choice of which some results are.
func choosesSecret(e ast.Expr) bool {
	call := e.AsCall()
	if call.FunctionName() == operators.Conditional {
		return choosesSecret(call.Args()[1]) || choosesSecret(call.Args()[2])
	}
	return call.FunctionName() == secretValueFunction || call.FunctionName() == randomSecretFunction
}
