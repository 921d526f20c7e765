package schema

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/reckon-dev/reckon/engine/workflow/document"
)

// markerTypes lists the markers, each with the types that it applies to; none means all.
var markerTypes = map[string][]string{
	"required": nil, "default": nil, "description": nil, "immutable": nil, "validation": nil, "formerly": nil,
	"enum":    {document.TypeString, document.TypeInteger},
	"minimum": {document.TypeInteger, document.TypeNumber}, "maximum": {document.TypeInteger, document.TypeNumber},
	"pattern": {document.TypeString}, "minLength": {document.TypeString}, "maxLength": {document.TypeString},
	"minItems": {document.TypeArray}, "maxItems": {document.TypeArray}, "uniqueItems": {document.TypeArray}, "listType": {document.TypeArray}, "listMapKey": {document.TypeArray},
}

// applyMarkers applies the markers in text to a schema, and says whether its field is required.
func (x *Expander) applyMarkers(n document.Node, schema *Schema, text string, required bool) bool {
	const separators = " \t\r\n|"
	for strings.TrimLeft(text, separators) != "" {
		name, value, rest, err := nextMarker(strings.TrimLeft(text, separators))
		if err != nil {
			x.report.Errorf(n, "%v", err)
			return required
		}
		text = rest
		switch types, known := markerTypes[name]; {
		case !known:
			err = errors.New("no such marker" + document.Suggest(name, document.SortedKeys(markerTypes)))
		case types != nil && !slices.Contains(types, schema.Type):
			err = fmt.Errorf("does not apply to %s", document.DescribeType(schema.Type))
		case name == "required":
			required, err = parseFlag(value)
		case name == "validation":
			schema.Rules = append(schema.Rules, Rule{Rule: value})
			err = x.checkRule(value)
		default:
			err = applyMarker(schema, name, value)
		}
		if err != nil {
			x.report.Errorf(n, "%s: %v", name, err)
		}
	}
	if err := checkListType(schema); err != nil {
		x.report.Errorf(n, "%v", err)
	}
	if fields := *schema; len(fields.Rules) > 0 {
		fields.Formerly = ""
		if fields.HasRenames() {
			x.report.Errorf(n, "a rule cannot see a field inside this one under its former name; leave out validation and immutable here until formerly is removed")
		}
	}
	if schema.Default != nil {
		value := runtime.DeepCopyJSONValue(schema.Default)
		schema.FillDefaults(value)
		n.Value, n.Field = value, n.Field+".default"
		schema.Validate(x.report, n)
	}
	return required
}

// nextMarker splits off NAME=VALUE. A value ends at a space outside quotes and brackets.
func nextMarker(text string) (name, value, rest string, err error) {
	name, text, found := strings.Cut(text, "=")
	if !found || strings.ContainsAny(name, " \t\n") {
		word, _, _ := strings.Cut(name, " ")
		return "", "", "", fmt.Errorf("%q is not NAME=VALUE; write required=true, and put double quotes round a value with spaces", word)
	}
	depth, quoted, end := 0, false, 0
	for ; end < len(text) && (quoted || depth > 0 || !strings.ContainsRune(" \t\r\n", rune(text[end]))); end++ {
		switch c := text[end]; {
		case quoted && c == '\\' && end+1 < len(text):
			end++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '[' || c == '{'):
			depth++
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	if quoted || depth != 0 {
		return "", "", "", fmt.Errorf("%s: a quote or bracket is not closed", name)
	}
	return name, unquoteMarker(name, text[:end]), text[end:], nil
}

var markerEscapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`)

// unquoteMarker reads JSON's escapes in a default. Elsewhere, as in pattern="\d+", backslashes are kept.
func unquoteMarker(name, value string) string {
	if len(value) < 2 || value[0] != '"' || value[len(value)-1] != '"' {
		return value
	}
	decoded, _ := document.DecodeJSON([]byte(value))
	if text, ok := decoded.(string); ok && name == "default" {
		return text
	}
	return markerEscapes.Replace(value[1 : len(value)-1])
}

func applyMarker(s *Schema, name, value string) (err error) {
	var on bool
	switch name {
	case "description":
		s.Description = value
	case "formerly":
		s.Formerly = value
		if value == "" || strings.ContainsAny(value, ".,[") {
			err = fmt.Errorf("%q must be the one name that the field had, in the same object", value)
		}
	case "default":
		s.Default, err = s.Parse(value)
	case "enum":
		s.Enum, err = parseEnum(s, value)
	case "minimum":
		s.Minimum, err = parseBound(value)
	case "maximum":
		s.Maximum, err = parseBound(value)
	case "minLength":
		s.MinLength, err = parseCount(value)
	case "maxLength":
		s.MaxLength, err = parseCount(value)
	case "minItems":
		s.MinItems, err = parseCount(value)
	case "maxItems":
		s.MaxItems, err = parseCount(value)
	case "pattern":
		s.Pattern = value
		_, err = regexp.Compile(value)
	case "immutable":
		on, err = parseFlag(value)
		if on {
			s.Rules = append(s.Rules, immutableRule)
		}
	case "uniqueItems":
		on, err = parseFlag(value)
		if on {
			err = setListType(s, "set")
		}
	case "listType":
		err = setListType(s, value)
	case "listMapKey":
		s.ListMapKeys = append(s.ListMapKeys, value)
	}
	return err
}

// Parse reads a value as it is written in a marker or an argument: a string as it is, and anything else as JSON.
func (s *Schema) Parse(text string) (any, error) {
	if s.Type == document.TypeString {
		return text, nil
	}
	value, err := document.DecodeJSON([]byte(text))
	if err == nil {
		value, err = document.Canonical(value)
	}
	if err != nil || !s.Accepts(document.TypeOf(value)) {
		form := map[string]string{document.TypeBoolean: " (true or false)", document.TypeArray: " in JSON", document.TypeObject: " in JSON"}[s.Type]
		return nil, fmt.Errorf("%q is not %s%s", text, s.Expected(), form)
	}
	return value, nil
}

func parseEnum(s *Schema, text string) ([]any, error) {
	var options []any
	for word := range strings.SplitSeq(text, ",") {
		word = strings.TrimSpace(word)
		if word == "" {
			return nil, errors.New(`has an empty value; write enum="a,b,c"`)
		}
		option, err := s.Parse(word)
		if err != nil {
			return nil, err
		}
		options = append(options, option)
	}
	return options, nil
}

func parseFlag(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is not true or false", text)
	}
	return on, nil
}

func parseBound(text string) (*float64, error) {
	bound, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsInf(bound, 0) || math.IsNaN(bound) {
		return nil, fmt.Errorf("%q is not a number", text)
	}
	return &bound, nil
}

func parseCount(text string) (*int64, error) {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < 0 {
		return nil, fmt.Errorf("%q is not a count", text)
	}
	return &count, nil
}

func setListType(s *Schema, listType string) error {
	switch known := []string{"atomic", "set", "map"}; {
	case !slices.Contains(known, listType):
		return fmt.Errorf("%q is not allowed%s", listType, document.Suggest(listType, known))
	case s.ListType != "" && s.ListType != listType:
		return fmt.Errorf("the list is already of type %s", s.ListType)
	}
	s.ListType = listType
	return nil
}

// checkListType refuses what the API server would refuse in the generated CRD.
func checkListType(s *Schema) error {
	switch {
	case (s.ListType == "map") != (len(s.ListMapKeys) > 0):
		return errors.New("listType=map and listMapKey go together")
	case s.ListType == "set" && s.Items.Type == document.TypeObject:
		return errors.New("a list of objects cannot be a set; use listType=map with listMapKey")
	}
	for _, key := range s.ListMapKeys {
		switch property := s.Items.Properties[key]; {
		case property == nil:
			return fmt.Errorf("listMapKey: the items have no field %q%s", key, document.Suggest(key, document.SortedKeys(s.Items.Properties)))
		case property.Default == nil && !slices.Contains(s.Items.Required, key):
			return fmt.Errorf("listMapKey: %s must be required or have a default", key)
		}
	}
	return nil
}
