package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// The types of values, in OpenAPI's words.
const (
	TypeString  = "string"
	TypeInteger = "integer"
	TypeNumber  = "number"
	TypeBoolean = "boolean"
	TypeObject  = "object"
	TypeArray   = "array"
)

// SortedKeys gives the keys of a map in order.
func SortedKeys[V any](m map[string]V) []string {
	keys := slices.AppendSeq(make([]string, 0, len(m)), maps.Keys(m))
	slices.Sort(keys)
	return keys
}

// EncodeJSON sorts keys and leaves <, > and & alone.
func EncodeJSON(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), nil
}

// DecodeJSON gives whole numbers as int64.
func DecodeJSON(data []byte) (any, error) {
	var value any
	err := kjson.Unmarshal(data, &value)
	return value, err
}

// MaxNesting is how deep a value may be.
const MaxNesting = 100

// Errors for values that a JSON tree cannot hold.
var (
	ErrTooDeep   = fmt.Errorf("nested more than %d levels deep", MaxNesting)
	ErrNotFinite = errors.New("JSON has no infinity or NaN")
)

// Canonical copies a tree into the form that survives a trip through kubectl and the API server, which drop null
// fields in a patch and do not tell 1.0 from 1.
func Canonical(value any) (any, error) { return canonical(value, 0) }

func canonical(value any, depth int) (any, error) {
	if depth > MaxNesting {
		return nil, ErrTooDeep
	}
	var err error
	switch value := value.(type) {
	case map[string]any:
		out := make(map[string]any, len(value))
		for key, field := range value {
			if field == nil {
				continue
			}
			if out[key], err = canonical(field, depth+1); err != nil {
				return nil, err
			}
		}
		return out, nil
	case []any:
		out := make([]any, len(value))
		for i, item := range value {
			if out[i], err = canonical(item, depth+1); err != nil {
				return nil, err
			}
		}
		return out, nil
	case float64:
		return narrow(value)
	case nil, string, bool, int64:
		return value, nil
	}
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	if value, err = DecodeJSON(data); err != nil {
		return nil, err
	}
	return canonical(value, depth)
}

// narrow gives the number that f becomes once it is written as JSON and read back.
func narrow(f float64) (any, error) {
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return nil, ErrNotFinite
	}
	if whole, err := strconv.ParseInt(strconv.FormatFloat(f, 'f', -1, 64), 10, 64); err == nil {
		return whole, nil
	}
	return f, nil
}

// TypeOf gives a value's type in OpenAPI's words.
func TypeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return TypeObject
	case []any:
		return TypeArray
	case string:
		return TypeString
	case bool:
		return TypeBoolean
	case int64:
		return TypeInteger
	case float64:
		return TypeNumber
	}
	return "null"
}

// DescribeType names an OpenAPI type in a sentence.
func DescribeType(name string) string {
	switch name {
	case TypeArray:
		return "a list"
	case TypeObject, TypeInteger:
		return "an " + name
	case TypeString, TypeBoolean, TypeNumber:
		return "a " + name
	}
	return name
}

// ScalarText writes a string, number or boolean as text. It gives false for any other value.
func ScalarText(value any) (string, bool) {
	switch value := value.(type) {
	case string:
		return value, true
	case int64:
		return strconv.FormatInt(value, 10), true
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), true
	case bool:
		return strconv.FormatBool(value), true
	}
	return "", false
}
