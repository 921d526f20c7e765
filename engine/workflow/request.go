package workflow

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/events"
)

const (
	contentType = "Content-Type"
	contentForm = "application/x-www-form-urlencoded"
)

// RenderRequest evaluates the template of an HTTP request, for an instance in a namespace. The request has no key yet.
func RenderRequest(template *expr.Template, scope expr.Scope, namespace string) (events.HTTPRequest, error) {
	tree, err := template.Request(scope)
	if err != nil {
		return events.HTTPRequest{}, err
	}
	fields, _ := tree.(map[string]any)
	return requestOf(fields, namespace)
}

func requestOf(fields map[string]any, namespace string) (events.HTTPRequest, error) {
	method, _ := fields["method"].(string)
	request := events.HTTPRequest{Method: cmp.Or(method, http.MethodGet)}
	request.URL, _ = textParts(fields["url"])
	if err := address.Check(request.URL, namespace); err != nil {
		return request, fmt.Errorf("the URL %w", err)
	}
	headers, _ := fields["headers"].(map[string]any)
	for _, name := range document.SortedKeys(headers) {
		value, isText := textParts(headers[name])
		switch {
		case headers[name] == nil:
			continue
		case !isText:
			return request, fmt.Errorf("the header %s must be text, not %s", name, document.DescribeType(document.TypeOf(headers[name])))
		case HasControl(strings.TrimSpace(value.String())):
			return request, fmt.Errorf("the header %s must not have a line break or another control character", name)
		}
		request.Headers = append(request.Headers, events.Header{Name: http.CanonicalHeaderKey(name), Value: value})
	}
	if fields["body"] == nil {
		return request, nil
	}
	request.Method = cmp.Or(method, http.MethodPost)
	err := encodeBody(&request, fields["body"])
	return request, err
}

// HasControl reports whether text has a character that a header's value must not.
func HasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) })
}

// textParts takes a scalar of a request's tree.
func textParts(value any) (parts events.Parts, isText bool) {
	if parts, ok := value.(events.Parts); ok {
		return parts, true
	}
	text, isText := document.ScalarText(value)
	return events.Parts{{Text: text}}, isText
}

func headerOf(request *events.HTTPRequest, name string) string {
	for _, header := range request.Headers {
		if header.Name == name {
			return header.Value.String()
		}
	}
	return ""
}

// encodeBody sends text as it is, and anything else as JSON, or as a form if the Content-Type says so.
func encodeBody(request *events.HTTPRequest, body any) error {
	var out bodyWriter
	declared, implied := headerOf(request, contentType), "application/json"
	switch object, isObject := body.(map[string]any); {
	case isObject && strings.HasPrefix(declared, contentForm):
		request.Encoding = events.EncodingForm
		if err := out.form(object); err != nil {
			return err
		}
	case isTextValue(body):
		implied = "text/plain; charset=utf-8"
		out.scalar(body, func(text string) string { return text })
	default:
		request.Encoding = events.EncodingJSON
		out.json(body)
	}
	if declared == "" {
		request.Headers = append(request.Headers, events.Header{Name: contentType, Value: events.Parts{{Text: implied}}})
	}
	request.Body = out.finish()
	return nil
}

func isTextValue(value any) bool {
	switch value.(type) {
	case string, events.Parts:
		return true
	}
	return false
}

// bodyWriter gathers text between Secrets.
type bodyWriter struct {
	parts events.Parts
	text  strings.Builder
}

func (w *bodyWriter) finish() events.Parts {
	if w.text.Len() > 0 {
		w.parts = append(w.parts, events.Part{Text: w.text.String()})
		w.text.Reset()
	}
	return w.parts
}

func (w *bodyWriter) scalar(value any, escape func(string) string) {
	parts, _ := textParts(value)
	for _, part := range parts {
		if part.Secret == "" {
			w.text.WriteString(escape(part.Text))
		} else {
			w.parts = append(w.finish(), part)
		}
	}
}

// EscapeInJSON gives text as it stands between the quotes of a JSON string.
func EscapeInJSON(text string) string {
	quoted, _ := document.EncodeJSON(text) // text always encodes
	return string(quoted[1 : len(quoted)-1])
}

func (w *bodyWriter) json(value any) {
	switch value := value.(type) {
	case events.Parts:
		w.text.WriteByte('"')
		w.scalar(value, EscapeInJSON)
		w.text.WriteByte('"')
	case map[string]any:
		w.text.WriteByte('{')
		for i, key := range document.SortedKeys(value) {
			w.separate(i, ',')
			w.json(key)
			w.text.WriteByte(':')
			w.json(value[key])
		}
		w.text.WriteByte('}')
	case []any:
		w.text.WriteByte('[')
		for i, item := range value {
			w.separate(i, ',')
			w.json(item)
		}
		w.text.WriteByte(']')
	default:
		data, _ := document.EncodeJSON(value) // an expression gives only what JSON can hold
		w.text.Write(data)
	}
}

func (w *bodyWriter) separate(index int, separator byte) {
	if index > 0 {
		w.text.WriteByte(separator)
	}
}

func (w *bodyWriter) form(fields map[string]any) error {
	for i, key := range document.SortedKeys(fields) {
		if _, isText := textParts(fields[key]); !isText {
			return fmt.Errorf("the field %s of a form must be text, not %s", key, document.DescribeType(document.TypeOf(fields[key])))
		}
		w.separate(i, '&')
		w.text.WriteString(url.QueryEscape(key) + "=")
		w.scalar(fields[key], url.QueryEscape)
	}
	return nil
}
