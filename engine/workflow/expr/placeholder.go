package expr

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// placeholderPrefix starts the text that stands, in a dry run, for a value that only a cluster could give.
const placeholderPrefix = "(at run time: "

// Unknown is a placeholder for a dry run's scope. As a value it is not known. As a key it says that its object may
// have other fields. It is also the one item that a forEach gives if its list is not known.
const Unknown = placeholderPrefix + "unknown)"

// DryRun makes the template give a placeholder for each expression whose result depends on one, or is a secret.
// A condition that is not known is then true. It must be called before the template is shared.
func (t *Template) DryRun() { t.dryRun = true }

// IsUnknown reports whether the template as a whole comes to a placeholder. A nil Template does not.
func (t *Template) IsUnknown(scope Scope) bool {
	if t == nil || !t.dryRun {
		return false
	}
	value, _ := t.Eval(scope)
	return t.isPlaceholder(value)
}

func (t *Template) isPlaceholder(value any) bool {
	text, _ := value.(string)
	return t.dryRun && HasPlaceholder(text)
}

// HasPlaceholder reports whether there is a placeholder anywhere in a value.
func HasPlaceholder(value any) bool {
	return anyText(value, func(text string) bool { return strings.Contains(text, placeholderPrefix) })
}

// anyText looks at the keys of a tree too.
func anyText(value any, matches func(string) bool) bool {
	switch value := value.(type) {
	case string:
		return matches(value)
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return anyText(item, matches) })
	case map[string]any:
		for key, field := range value {
			if matches(key) || anyText(field, matches) {
				return true
			}
		}
	}
	return false
}

// asFarAsKnown evaluates an expression as far as its values are known. Only what it really reads counts, so the branch
// that a known condition does not take may be unknown.
func (ev *evaluation) asFarAsKnown(e *expression) (any, error) {
	var reads readTracker
	result, err := e.run(func(name string) (any, bool) {
		value, ok := ev.scope(name)
		if name == itemsVariable {
			return value, ok
		}
		if !ok || name == VarIndex && isUnknownItem(ev.scope) {
			value = Unknown
		}
		return reads.NativeToValue(e.floats[name].WidenFloats(value)), true
	})
	placeholder := placeholderPrefix + strings.Join(strings.Fields(e.source), " ") + ")"
	if _, isSecret := result.(secretReference); isSecret || reads.unknown {
		return placeholder, nil
	}
	if err != nil {
		return nil, e.describeError(err, ev.scope)
	}
	value, err := ev.size.export(result, 0)
	// The items of a forEach may be known in part.
	if HasPlaceholder(value) && !ev.isForEach {
		return placeholder, nil
	}
	return value, err
}

func isUnknownItem(scope Scope) bool {
	item, _ := scope(VarItem)
	return item == Unknown
}

// readTracker hands values to CEL as they are read, and notes whether any was not known.
type readTracker struct{ unknown bool }

func (r *readTracker) NativeToValue(value any) ref.Val {
	switch value := value.(type) {
	case string:
		r.unknown = r.unknown || HasPlaceholder(value)
	case []any:
		return types.NewDynamicList(r, value)
	case map[string]any:
		open := slices.ContainsFunc(document.SortedKeys(value), func(key string) bool { return HasPlaceholder(key) })
		return &trackedObject{Mapper: types.NewStringInterfaceMap(r, value), fields: value, open: open, reads: r}
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

// trackedObject is an object in a dry run. One that is open may have more fields in a cluster.
type trackedObject struct {
	traits.Mapper
	fields map[string]any
	open   bool
	reads  *readTracker
}

func (o *trackedObject) note(unknown bool) { o.reads.unknown = o.reads.unknown || unknown }

func (o *trackedObject) Find(key ref.Val) (ref.Val, bool) {
	value, found := o.Mapper.Find(key)
	o.note(!found && o.open)
	return value, found
}

func (o *trackedObject) Get(key ref.Val) ref.Val {
	o.Find(key)
	return o.Mapper.Get(key)
}

func (o *trackedObject) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *trackedObject) Iterator() traits.Iterator {
	o.note(o.open)
	return o.Mapper.Iterator()
}

func (o *trackedObject) Size() ref.Val {
	o.note(o.open)
	return o.Mapper.Size()
}

func (o *trackedObject) Equal(other ref.Val) ref.Val {
	o.note(HasPlaceholder(o.fields))
	return o.Mapper.Equal(other)
}

func (o *trackedObject) Value() any {
	o.note(HasPlaceholder(o.fields))
	return o.fields
}
