package events

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// asStored makes the JSON library write the same bytes as encoding/json, and read them in one pass.
var asStored = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false), jsonv2.MatchCaseInsensitiveNames(false))

// Event is a fact or a decision: a value, never a pointer, of one of this package's
// types. A later release may add types, so a switch over them needs a default.
type Event interface{ isEvent() }

// List is a sequence of events. In JSON each is an object with a "type" beside its own fields.
type List []Event

// typePrefix is how every event that Reckon has written begins.
const typePrefix = `{"type":"`

// MarshalJSON implements [encoding/json.Marshaler].
func (l List) MarshalJSON() ([]byte, error) {
	var out bytes.Buffer
	if err := l.write(&out); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

func (l List) write(out *bytes.Buffer) error {
	out.WriteByte('[')
	for i, event := range l {
		name := TypeOf(event)
		if name == "" {
			return fmt.Errorf("%T cannot be stored: an event is a value of one of the types in package events", event)
		}
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(typePrefix)
		out.WriteString(name)
		out.WriteByte('"')
		start := out.Len()
		if err := jsonv2.MarshalWrite(out, event, asStored); err != nil {
			return err
		}
		// Join the event's fields to the object that was opened for its type.
		if fields := out.Bytes()[start:]; len(fields) > len("{}") {
			fields[0] = ','
		} else {
			out.Truncate(start)
			out.WriteByte('}')
		}
	}
	out.WriteByte(']')
	return nil
}

// UnmarshalJSON implements [encoding/json.Unmarshaler].
func (l *List) UnmarshalJSON(data []byte) error {
	var items []listElement
	if err := jsonv2.Unmarshal(data, &items, asStored); err != nil {
		return err
	}
	*l = listOf(items)
	return nil
}

// listElement reads one event of a list.
type listElement struct{ event Event }

func (l *listElement) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	item, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	rest, usual := bytes.CutPrefix(item, []byte(typePrefix))
	name, _, _ := bytes.Cut(rest, []byte(`"`))
	zero := eventsByName[string(name)]
	if !usual || zero == nil {
		var head struct {
			Type string `json:"type"`
		}
		if err := jsonv2.Unmarshal(item, &head, asStored); err != nil {
			return err
		}
		if head.Type == "" {
			return errors.New("an event has no type")
		}
		zero = eventsByName[head.Type]
		if zero == nil {
			return fmt.Errorf("event type %q: %w", head.Type, ErrNewerFormat)
		}
	}
	event := reflect.New(reflect.TypeOf(zero))
	if err := jsonv2.Unmarshal(item, event.Interface(), asStored); err != nil {
		return fmt.Errorf("%s: %w", TypeOf(zero), err)
	}
	l.event, _ = event.Elem().Interface().(Event)
	return nil
}

func listOf(items []listElement) List {
	if items == nil {
		return nil
	}
	list := make(List, len(items))
	for i, item := range items {
		list[i] = item.event
	}
	return list
}

// event is embedded by every type that is an [Event].
type event struct{}

func (event) isEvent() {}
