package expr

import (
	"regexp"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// Kubernetes works out every digit of a quantity, so that 1e999999999 never ends. It stores none above 2^63 or below 1n.
const maxQuantityLength = 64

var longExponent = regexp.MustCompile(`[eE][+-]?0*[1-9][0-9]{2,}$`)

func outOfRange(text string) bool {
	return len(text) > maxQuantityLength || longExponent.MatchString(text)
}

// argumentChecks stand before the functions whose argument is limited, and give what the function is to get.
var argumentChecks = map[string]charger{
	"quantity": func(_ *meter, value ref.Val) ref.Val {
		if text := stringOf(value); outOfRange(text) {
			return types.NewErr("%.*q is out of range: a quantity has at most %d characters, and an exponent of at most 99", maxQuantityLength, text, maxQuantityLength)
		}
		return value
	},
	"isQuantity": func(_ *meter, value ref.Val) ref.Val {
		if outOfRange(stringOf(value)) {
			return types.String("") // which is none
		}
		return value
	},
}
