package expr

import (
	"crypto/md5" // offered for names and checksums, not for security
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"hash"
	"hash/fnv"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// functions declares what Reckon adds to Kubernetes' libraries. Those that kro has give the same results here, so
// that an imported definition keeps the names and values that it has made.
func functions() []cel.EnvOption {
	anyList, anyMap := cel.ListType(cel.DynType), cel.MapType(cel.DynType, cel.DynType)
	return []cel.EnvOption{
		function("omit", cel.DynType, func(...ref.Val) ref.Val { return omitted.(ref.Val) }),
		function("json.marshal", cel.StringType, marshalJSON, cel.DynType),
		function("json.encode", cel.StringType, marshalJSON, cel.DynType),
		function("json.unmarshal", cel.DynType, unmarshalJSON, cel.StringType),
		function("yaml.marshal", cel.StringType, marshalYAML, cel.DynType),
		function("hash.sha256", cel.BytesType, digest(sha256.New), cel.StringType),
		function("hash.md5", cel.BytesType, digest(md5.New), cel.StringType),
		function("hash.fnv64a", cel.BytesType, digest(func() hash.Hash { return fnv.New64a() }), cel.StringType),
		function("hex.encode", cel.StringType, func(args ...ref.Val) ref.Val {
			data, _ := args[0].(types.Bytes)
			return types.String(hex.EncodeToString(data))
		}, cel.BytesType),
		function("random.seededString", cel.StringType, seededString, cel.IntType, cel.StringType),
		function("random.seededInt", cel.IntType, seededInt, cel.IntType, cel.IntType, cel.StringType),
		function("lists.setAtIndex", anyList, splice(1), anyList, cel.IntType, cel.DynType),
		function("lists.insertAtIndex", anyList, splice(0), anyList, cel.IntType, cel.DynType),
		function("lists.removeAtIndex", anyList, splice(1), anyList, cel.IntType),
		cel.Function("merge", cel.MemberOverload("reckon_merge", []*cel.Type{anyMap, anyMap}, anyMap,
			cel.BinaryBinding(func(base, over ref.Val) ref.Val { return mergeMaps(base, over, false) }))),
		cel.Function("deepMerge", cel.MemberOverload("reckon_deep_merge", []*cel.Type{anyMap, anyMap}, anyMap,
			cel.BinaryBinding(func(base, over ref.Val) ref.Val { return mergeMaps(base, over, true) }))),
	}
}

// marshalJSON escapes <, > and & as kro does, so that an imported workflow changes no value or hashed name.
func marshalJSON(args ...ref.Val) ref.Val {
	value, err := new(sizeCounter).export(args[0], 0)
	if err != nil {
		return types.WrapErr(err)
	}
	if value == omitted {
		value = nil
	}
	data, err := json.Marshal(value)
	if err != nil {
		return types.WrapErr(err)
	}
	return types.String(data)
}

func unmarshalJSON(args ...ref.Val) ref.Val {
	value, err := document.DecodeJSON([]byte(stringOf(args[0])))
	if err != nil {
		return types.NewErr("json.unmarshal: %v", err)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

func digest(algorithm func() hash.Hash) func(...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		h := algorithm()
		h.Write([]byte(stringOf(args[0])))
		return types.Bytes(h.Sum(nil))
	}
}

// seededString takes one character from each of the eight words of the seed's SHA-256, and then repeats.
func seededString(args ...ref.Val) ref.Val {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyz"
	length := intOf(args[0])
	if length < 1 || length > maxRandomLength {
		return types.NewErr("random.seededString: the length must be from 1 to %d", maxRandomLength)
	}
	sum := sha256.Sum256([]byte(stringOf(args[1])))
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[binary.BigEndian.Uint32(sum[i%8*4:])%uint32(len(alphabet))]
	}
	return types.String(text)
}

func seededInt(args ...ref.Val) ref.Val {
	least, limit := intOf(args[0]), intOf(args[1])
	if least >= limit {
		return types.NewErr("random.seededInt: the minimum must be below the maximum")
	}
	sum := sha256.Sum256([]byte(stringOf(args[2])))
	return types.Int(least + int64(binary.BigEndian.Uint64(sum[:])%uint64(limit-least))) // wrapping gives the right sum
}

// splice makes a function of (list, index, values...) that replaces some elements at the index with the values.
func splice(removed int64) func(...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		items, at := elements(args[0]), intOf(args[1])
		if at < 0 || at > int64(len(items))-removed {
			return types.NewErr("a list of %d items has no position %d", len(items), at)
		}
		return types.NewRefValList(types.DefaultTypeAdapter, slices.Replace(items, int(at), int(at+removed), args[2:]...))
	}
}

// elements gives the items of a list, or the keys of a map.
func elements(value ref.Val) []ref.Val {
	var items []ref.Val
	if iterable, ok := value.(traits.Iterable); ok {
		for next := iterable.Iterator(); next.HasNext() == types.True; {
			items = append(items, next.Next())
		}
	}
	return items
}

func mergeMaps(base, over ref.Val, deep bool) ref.Val {
	lower, isMap := base.(traits.Mapper)
	upper, alsoMap := over.(traits.Mapper)
	if !isMap || !alsoMap {
		return over
	}
	merged := map[ref.Val]ref.Val{}
	for _, key := range elements(lower) {
		merged[key] = lower.Get(key)
	}
	for _, key := range elements(upper) {
		if old, ok := merged[key]; ok && deep {
			merged[key] = mergeMaps(old, upper.Get(key), true)
		} else {
			merged[key] = upper.Get(key)
		}
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, merged)
}
