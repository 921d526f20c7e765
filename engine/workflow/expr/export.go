package expr

import (
	"encoding/base64"
	"fmt"
	"math"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// sizeCounter counts, roughly, the bytes that an evaluation has produced.
type sizeCounter int

// valueOverhead is the size of a value beside its text.
const valueOverhead = 8

var errTooLarge = fmt.Errorf("the result is larger than the limit of %d MiB", maxRenderedBytes>>20)

func (b *sizeCounter) add(bytes, depth int) error {
	*b += sizeCounter(bytes + valueOverhead)
	switch {
	case *b > maxRenderedBytes:
		return errTooLarge
	case depth > document.MaxNesting:
		return document.ErrTooDeep
	}
	return nil
}

// export copies a value from a scope or from CEL into a JSON tree, leaving out what is omitted inside it.
func (b *sizeCounter) export(value any, depth int) (any, error) {
	var err error
	switch v := value.(type) {
	case nil, bool, int64, float64:
		return value, b.add(0, depth)
	case string:
		return value, b.add(len(v), depth)
	case map[string]any:
		if v == nil {
			return nil, nil
		}
		object := make(map[string]any, len(v))
		for key, field := range v {
			*b += sizeCounter(len(key))
			if object[key], err = b.export(field, depth+1); err != nil {
				return nil, err
			}
		}
		return object, b.add(0, depth)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			if list[i], err = b.export(item, depth+1); err != nil {
				return nil, err
			}
		}
		return list, b.add(0, depth)
	case traits.Mapper:
		return b.exportMap(v, depth)
	case traits.Lister:
		return b.exportList(v, depth)
	case *types.Optional:
		if !v.HasValue() {
			return omitted, nil
		}
		return b.export(v.GetValue(), depth)
	case ref.Val:
		value, err = exportScalar(v)
		if err != nil || value == omitted {
			return value, err
		}
		return b.export(value, depth)
	}
	return b.export(types.DefaultTypeAdapter.NativeToValue(value), depth)
}

func (b *sizeCounter) exportMap(m traits.Mapper, depth int) (any, error) {
	if native, ok := m.Value().(map[string]any); ok {
		return b.export(native, depth)
	}
	object := map[string]any{}
	for _, key := range orderedKeys(m) {
		name, ok := key.(types.String)
		if !ok {
			return nil, fmt.Errorf("a key must be text, not %s; convert it with string()", key.Type().TypeName())
		}
		*b += sizeCounter(len(name))
		value, err := b.export(m.Get(key), depth+1)
		if err != nil {
			return nil, err
		}
		if value != omitted {
			object[string(name)] = value
		}
	}
	return object, b.add(0, depth)
}

func (b *sizeCounter) exportList(l traits.Lister, depth int) (any, error) {
	list := []any{}
	for items := l.Iterator(); items.HasNext() == types.True; {
		item, err := b.export(items.Next(), depth+1)
		if err != nil {
			return nil, err
		}
		if item != omitted {
			list = append(list, item)
		}
	}
	return list, b.add(0, depth)
}

// exportScalar writes each of CEL's types the way Kubernetes does.
func exportScalar(value ref.Val) (any, error) {
	switch v := value.(type) {
	case types.String, types.Int, types.Bool:
		return v.Value(), nil
	case types.Null:
		return nil, nil
	case types.Double:
		if math.IsInf(float64(v), 0) || math.IsNaN(float64(v)) {
			return nil, document.ErrNotFinite
		}
		return float64(v), nil
	case types.Uint:
		if v > math.MaxInt64 {
			return nil, fmt.Errorf("%d is too large for an integer field", uint64(v))
		}
		return int64(v), nil
	case types.Bytes:
		return base64.StdEncoding.EncodeToString(v), nil
	case types.Timestamp:
		return v.UTC().Format(time.RFC3339Nano), nil
	case types.Duration:
		return v.String(), nil
	case secretReference:
		return nil, errSecretMisplaced
	case *types.Err:
		return nil, v
	case *types.Type:
		return v.TypeName(), nil
	}
	if value == omitted {
		return omitted, nil
	}
	// Quantities, URLs, addresses, ranges and versions.
	if printable, ok := value.Value().(fmt.Stringer); ok {
		return printable.String(), nil
	}
	return nil, fmt.Errorf("a %s cannot be the value of a field", value.Type().TypeName())
}
