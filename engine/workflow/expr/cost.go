package expr

import (
	"fmt"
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

// weight gives the size of a value in bytes, roughly, counting a shared part each time that it appears.
func weight(value any) int {
	total := 2 * valueOverhead
	switch v := value.(type) {
	case string:
		total += len(v)
	case types.String, types.Bytes:
		total += length(v.(ref.Val))
	case map[string]any:
		for key, field := range v {
			total += len(key) + weight(field)
		}
	case []any:
		for _, item := range v {
			total += weight(item)
		}
	case []ref.Val:
		for _, item := range v {
			total += weight(item)
		}
	case *types.Optional:
		if v.HasValue() {
			total += weight(v.GetValue())
		}
	case traits.Mapper:
		if native, ok := v.Value().(map[string]any); ok {
			return weight(native)
		}
		for _, key := range elements(v) {
			total += weight(key) + weight(v.Get(key))
		}
	case traits.Lister:
		for items := v.Iterator(); items.HasNext() == types.True; {
			total += weight(items.Next())
		}
	}
	return total
}

// work estimates, from its arguments, the cost of each function that can do far more than read them.
var work = map[string]func(args []ref.Val) int{
	"lists.range": func(args []ref.Val) int { return int(min(max(intOf(args[0]), 0), maxCost+1)) },
	"split":       func(args []ref.Val) int { return strings.Count(stringOf(args[0]), stringOf(args[1])) },
	"replace": func(args []ref.Val) int {
		return strings.Count(stringOf(args[0]), stringOf(args[1])) * length(args[2]) / bytesPerCost
	},
	"join": func(args []ref.Val) int {
		return (len(args) - 1) * length(args[0]) * length(args[len(args)-1]) / bytesPerCost
	},
	"distinct":        pairs,
	"sets.contains":   pairs,
	"sets.equivalent": pairs,
	"sets.intersects": pairs,
	"indexOf":         search,
	"lastIndexOf":     search,
	"matches":         matching,
	"find":            matching,
	"findAll":         matchingAll,

	"getFullYear": inZone, "getMonth": inZone, "getDate": inZone, "getDayOfYear": inZone, "getDayOfMonth": inZone,
	"getDayOfWeek": inZone, "getHours": inZone, "getMinutes": inZone, "getSeconds": inZone, "getMilliseconds": inZone,
}

// inZone allows for reading a time zone's rules, which CEL does at each call that names one.
func inZone(args []ref.Val) int { return 200 * (len(args) - 1) }

func pairs(args []ref.Val) int { return length(args[0]) * weight(args[len(args)-1]) / bytesPerCost }

func search(args []ref.Val) int { return length(args[0]) * length(args[1]) / bytesPerCost }
