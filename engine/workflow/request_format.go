package workflow

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
)

// requestFields are those that a step's request and a receiver's have in common.
func requestFields(body string) schema.Fields {
	return schema.Fields{
		"url":     textField("Where to send it. Each value is escaped for its place, and secretValue may be used."),
		"method":  enumOf("GET HEAD POST PUT PATCH DELETE").Describe("GET by default, or POST if there is a body."),
		"headers": schema.MapOf(schema.AnyValue()).Describe("Headers, by name. Their values may hold expressions and secretValue."),
		"body":    schema.AnyValue().Describe(body),
	}
}

// requestSchema is what a request's template must give.
var requestSchema = schema.ObjectOf(schema.Fields{"url": schema.String(), "method": nil, "headers": nil, "body": nil})

// requestNode leaves out what is no part of the request, and what the format has refused.
func requestNode(n document.Node) document.Node {
	fields := map[string]any{}
	for _, key := range n.Keys() {
		_, known := requestSchema.Properties[key]
		if value := n.Get(key).Value; known && (key != "url" || document.TypeOf(value) == document.TypeString) {
			fields[key] = value
		}
	}
	return n.WithValue(fields)
}

var (
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	// ownHeaders say where a request goes, or how it and its response are carried.
	ownHeaders = []string{"Accept-Encoding", "Connection", "Content-Length", "Host", "Transfer-Encoding", "Upgrade"}
)

// refuseBadHeaders is part of compiling, since a name that an instance could choose would be unsafe to run.
func refuseBadHeaders(report *document.Report, headers document.Node) {
	var seen []string
	for _, name := range headers.Keys() {
		header, canonical := headers.Get(name), http.CanonicalHeaderKey(name)
		switch valueType := document.TypeOf(header.Value); {
		case !headerName.MatchString(name):
			report.KeyErrorf(header, "is not the name of a header; write it with no expression, space or colon")
		case slices.Contains(ownHeaders, canonical):
			report.KeyErrorf(header, "is a header that Reckon sets itself; remove it")
		case slices.Contains(seen, canonical):
			report.KeyErrorf(header, "is given twice, since case does not count in the name of a header")
		case valueType == document.TypeObject || valueType == document.TypeArray:
			report.Errorf(header, "must be text; join several values with commas")
		}
		seen = append(seen, canonical)
	}
}

// outline is a request as far as it is known with no instance.
type outline struct {
	address.Outlook
	fields map[string]any
}

// outlineOf gives what it can of a request whose URL is refused. Its template must have compiled.
func outlineOf(template *expr.Template) (outline, error) {
	tree, err := template.Outline()
	fields, _ := tree.(map[string]any)
	if err != nil || fields["url"] == nil {
		return outline{fields: fields}, err
	}
	parts, _ := textParts(fields["url"])
	outlook, err := address.Foresee(parts)
	return outline{outlook, fields}, err
}

// secrets names the Secrets that are the same for every instance.
func (o outline) secrets() (names []string) {
	for _, part := range o.secretKeys() {
		names = appendNew(names, part.Secret)
	}
	return names
}

func (o outline) secretKeys() (keys events.Parts) {
	var visit func(value any)
	visit = func(value any) {
		switch value := value.(type) {
		case events.Parts:
			for _, part := range value {
				if part.Secret != "" {
					keys = appendNew(keys, part)
				}
			}
		case map[string]any:
			for _, key := range document.SortedKeys(value) {
				visit(value[key])
			}
		case []any:
			for _, item := range value {
				visit(item)
			}
		}
	}
	visit(o.fields)
	return keys
}

var credentialHeader = regexp.MustCompile(`(?i)^authorization$|(token|secret|password|api-?key)$`)

// checkRequest reports what would fail for every instance, or would let a value change the meaning of the body.
func checkRequest(report *document.Report, n document.Node, template *expr.Template) outline {
	if !template.Compiled() {
		return outline{}
	}
	known, err := outlineOf(template)
	switch {
	case known.fields == nil && err != nil:
		report.Errorf(n, "%s", strings.TrimPrefix(err.Error(), n.Field+"."))
	case err != nil:
		report.Errorf(n.Get("url"), "%v", err)
	}
	declared := ""
	for _, name := range n.Get("headers").Keys() {
		header := n.Get("headers").Get(name)
		if credentialHeader.MatchString(name) && header.Text() != "" && !strings.Contains(header.Text(), "secretValue") {
			report.Warnf(header, "its value is kept in every history and export; use ${secretValue(name, key)}")
		}
		if http.CanonicalHeaderKey(name) == contentType {
			declared = header.Text()
		}
	}
	body, _ := known.fields["body"].(events.Parts)
	isStructured := strings.Contains(declared, "json") || strings.HasPrefix(declared, contentForm) || len(body) > 0 && looksLikeJSON.MatchString(body[0].Text)
	if len(body) > 1 && isStructured {
		report.Errorf(n.Get("body"), "a value in this text could add fields of its own; write the body as an object, as in body: {name: \"${self.metadata.name}\"}")
	}
	return known
}

var looksLikeJSON = regexp.MustCompile(`^\s*(\{\s*"|\[\s*[{"])`)

// RequestNeeds is what it takes to send some HTTP requests.
type RequestNeeds struct {
	// Services means that one may go to a Service, and Secrets that one may read a Secret of the instance's.
	Services, Secrets bool
	// OwnSecrets names the Secrets that are looked for in Reckon's namespace.
	OwnSecrets []string
}

// RequestNeeds gives what the requests of steps need, and what notices do. Only a revision that was compiled, and not loaded, knows of notices.
func (r *Revision) RequestNeeds() (steps, notices RequestNeeds) {
	for _, t := range r.templates {
		if !t.site.isRequest {
			continue
		}
		known, _ := outlineOf(t.Template) // a request that has an error is never sent
		steps.Services, steps.Secrets = steps.Services || known.MayBeService, steps.Secrets || t.CopiesSecret()
		if !known.Chosen {
			steps.OwnSecrets = appendNew(steps.OwnSecrets, known.secrets()...)
		}
	}
	for _, receiver := range r.receivers {
		known, _ := outlineOf(receiver.request)
		notices.Services, notices.OwnSecrets = notices.Services || known.IsService, appendNew(notices.OwnSecrets, known.secrets()...)
	}
	return steps, notices
}
