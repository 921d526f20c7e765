package clustertest

import (
	"net/http"
	"net/url"
	"strings"
)

// A Request is what a [Proxy] was asked.
type Request struct {
	// Verb is get, list, watch, create, update, apply, patch, delete or
	// deletecollection. Unlike in RBAC, a server-side apply is not a patch.
	Verb string
	// Resource is empty for discovery and other paths that name none.
	Group, Resource, Subresource string
	Namespace, Name              string

	Path   string
	Query  url.Values
	Header http.Header
	Body   []byte
	// Status is the API server's answer, or 0 if it has given none.
	Status int
}

// Write stands for every verb that changes something, in a [Match].
const Write = "create update apply patch delete deletecollection"

// A Match picks requests for resources. Empty fields match anything. Discovery
// and other paths that name no resource are matched only through Where.
type Match struct {
	// Verb is one verb, or several separated by spaces, such as [Write].
	Verb                         string
	Group, Resource, Subresource string
	Namespace, Name              string
	// Where is a further condition. It must not call the proxy.
	Where func(Request) bool
	// Times limits a rule to its first so many requests.
	Times int
}

func (r Request) String() string { return r.Verb + " " + r.Path }

func (m Match) matches(r Request) bool {
	fits := func(want, got string) bool { return want == "" || want == got }
	if m.Where == nil && r.Resource == "" {
		return false
	}
	return (m.Verb == "" || strings.Contains(" "+m.Verb+" ", " "+r.Verb+" ")) &&
		fits(m.Group, r.Group) && fits(m.Resource, r.Resource) && fits(m.Subresource, r.Subresource) &&
		fits(m.Namespace, r.Namespace) && fits(m.Name, r.Name) &&
		(m.Where == nil || m.Where(r))
}

func describe(in *http.Request, body []byte) Request {
	r := Request{Path: in.URL.Path, Query: in.URL.Query(), Header: in.Header.Clone(), Body: body}
	var rest []string
	switch parts := strings.Split(strings.Trim(r.Path, "/"), "/"); {
	case parts[0] == "api" && len(parts) > 2:
		rest = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Group, rest = parts[1], parts[3:]
	}
	if len(rest) > 2 && rest[0] == "namespaces" && rest[2] != "status" && rest[2] != "finalize" {
		r.Namespace, rest = rest[1], rest[2:]
	}
	rest = append(rest, "", "", "")
	r.Resource, r.Name, r.Subresource = rest[0], rest[1], rest[2]
	r.Verb = verb(in.Method, r)
	return r
}

func verb(method string, r Request) string {
	collection := r.Resource != "" && r.Name == ""
	switch watch := r.Query.Get("watch"); {
	case method == http.MethodPost:
		return "create"
	case method == http.MethodPut:
		return "update"
	case method == http.MethodPatch && strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch"):
		return "apply"
	case method == http.MethodDelete && collection:
		return "deletecollection"
	case method == http.MethodGet && (watch == "true" || watch == "1"):
		return "watch"
	case method == http.MethodGet && collection:
		return "list"
	default:
		return strings.ToLower(method)
	}
}
