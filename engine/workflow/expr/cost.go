package expr

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// One unit of cost is one operation in a loop, or this many bytes handled.
const bytesPerCost = 32

func (m *meter) tooCostly() error {
	return fmt.Errorf("the expression costs more than the limit of %d; make it loop over less", m.limit)
}

func length(value ref.Val) int {
	switch value := value.(type) {
	case types.String:
		return len(value)
	case traits.Sizer:
		return int(intOf(value.Size()))
	}
	return 0
}

// sizeOf gives the size of a value in bytes, roughly, counting a shared part each time that it appears.
func sizeOf(value any) int {
	total := 2 * valueOverhead
	switch v := value.(type) {
	case string:
		total += len(v)
	case types.String, types.Bytes:
		total += length(v.(ref.Val))
	case map[string]any:
		for key, field := range v {
			total += len(key) + sizeOf(field)
		}
	case []any:
		for _, item := range v {
			total += sizeOf(item)
		}
	case *types.Optional:
		if v.HasValue() {
			total += sizeOf(v.GetValue())
		}
	case *trackedObject: // measuring it is not reading it
		return sizeOf(v.fields)
	case traits.Mapper:
		if native, ok := v.Value().(map[string]any); ok {
			return sizeOf(native)
		}
		for _, key := range elements(v) {
			total += sizeOf(key) + sizeOf(v.Get(key))
		}
	case traits.Lister:
		for items := v.Iterator(); items.HasNext() == types.True; {
			total += sizeOf(items.Next())
		}
	}
	return total
}

// callCosts estimates, from its arguments, the cost of each function that can do far more than read them.
var callCosts = map[string]func(args []ref.Val) int{
	"lists.range": func(args []ref.Val) int { return int(min(max(intOf(args[0]), 0), maxCost+1)) },
	"split":       func(args []ref.Val) int { return strings.Count(stringOf(args[0]), stringOf(args[1])) },
	"replace": func(args []ref.Val) int {
		return strings.Count(stringOf(args[0]), stringOf(args[1])) * length(args[2]) / bytesPerCost
	},
	"join": func(args []ref.Val) int {
		return (len(args) - 1) * length(args[0]) * length(args[len(args)-1]) / bytesPerCost
	},
	"distinct":        pairwiseCost,
	"sets.contains":   pairwiseCost,
	"sets.equivalent": pairwiseCost,
	"sets.intersects": pairwiseCost,
	"indexOf":         searchCost,
	"lastIndexOf":     searchCost,
	"matches":         matchCost,
	"find":            matchCost,
	"findAll":         findAllCost,
	"yaml.marshal":    yamlCost,

	"getFullYear": timeZoneCost, "getMonth": timeZoneCost, "getDate": timeZoneCost, "getDayOfYear": timeZoneCost, "getDayOfMonth": timeZoneCost,
	"getDayOfWeek": timeZoneCost, "getHours": timeZoneCost, "getMinutes": timeZoneCost, "getSeconds": timeZoneCost, "getMilliseconds": timeZoneCost,
}

// timeZoneCost pays for loading a time zone, which CEL does at each call that names one.
func timeZoneCost(args []ref.Val) int { return 200 * (len(args) - 1) }

func pairwiseCost(args []ref.Val) int {
	return length(args[0]) * sizeOf(args[len(args)-1]) / bytesPerCost
}

func searchCost(args []ref.Val) int { return length(args[0]) * length(args[1]) / bytesPerCost }

// Kubernetes computes every digit of a quantity, so parsing 1e999999999 never ends. It stores none above 2^63 or below 1n.
const maxQuantityLength = 64

var longExponent = regexp.MustCompile(`[eE][+-]?0*[1-9][0-9]{2,}$`)

// QuantityOutOfRange reports whether a text is too long, or has too large an exponent, to be parsed as a quantity.
func QuantityOutOfRange(text string) bool {
	return len(text) > maxQuantityLength || longExponent.MatchString(text)
}

// argumentChecks limit the argument of a function, and return the argument that it is called with.
var argumentChecks = map[string]charger{
	"quantity": func(_ *meter, value ref.Val) ref.Val {
		if text := stringOf(value); QuantityOutOfRange(text) {
			return types.NewErr("%.*q is out of range: a quantity has at most %d characters, and an exponent of at most 99", maxQuantityLength, text, maxQuantityLength)
		}
		return value
	},
	"isQuantity": func(_ *meter, value ref.Val) ref.Val {
		if QuantityOutOfRange(stringOf(value)) {
			return types.String("") // which is not a quantity
		}
		return value
	},
}

// maxPatternLength bounds the time to parse a pattern, which is spent before its cost is known.
const maxPatternLength = 10_000

// matchCost is the size of the pattern's program times the length of the text. A short pattern, such as a{1000}, may have a long program.
func matchCost(args []ref.Val) int {
	pattern, size := parsePattern(args[1])
	if pattern == nil {
		return size
	}
	return size + size*length(args[0])/bytesPerCost
}

// findAllCost is quadratic for a pattern such as a*b|a, which may read the rest of the text for each match.
func findAllCost(args []ref.Val) int {
	cost, text := matchCost(args), length(args[0])
	if pattern, _ := parsePattern(args[1]); pattern != nil && readsAhead(pattern, false) {
		cost += text * text / (4 * bytesPerCost)
	}
	return cost + text/8 // for the matches themselves
}

// parsePattern gives a pattern and the size of its program. For one that is refused it gives nil and the cost to charge.
func parsePattern(value ref.Val) (*syntax.Regexp, int) {
	text := stringOf(value)
	if len(text) > maxPatternLength {
		return nil, maxCost + 1
	}
	pattern, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, len(text)
	}
	return pattern, programSize(pattern)
}

func programSize(pattern *syntax.Regexp) int {
	size := 1
	if pattern.Op == syntax.OpLiteral {
		size = len(pattern.Rune)
	} else {
		size += len(pattern.Rune) / 16 // the ranges of a class such as \pL
	}
	for _, part := range pattern.Sub {
		size += programSize(part)
	}
	if pattern.Op == syntax.OpRepeat {
		size *= max(pattern.Min, pattern.Max, 1)
	}
	return size
}

// readsAhead reports whether a pattern has an unbounded repetition inside an optional part.
func readsAhead(pattern *syntax.Regexp, optional bool) bool {
	unbounded := pattern.Op == syntax.OpStar || pattern.Op == syntax.OpPlus || pattern.Op == syntax.OpRepeat && pattern.Max < 0
	if unbounded && optional {
		return true
	}
	optional = optional || pattern.Op != syntax.OpConcat && pattern.Op != syntax.OpCapture
	return slices.ContainsFunc(pattern.Sub, func(part *syntax.Regexp) bool { return readsAhead(part, optional) })
}
