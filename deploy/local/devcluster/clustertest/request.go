package clustertest

import (
	"net/http"
	"net/url"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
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

// paths reads a URL as the API server does.
var paths = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

func describe(in *http.Request, body []byte) Request {
	info, _ := paths.NewRequestInfo(in) // It gives what it could read, and the API server refuses the rest.
	r := Request{
		Verb: info.Verb, Group: info.APIGroup, Resource: info.Resource, Subresource: info.Subresource,
		Path: in.URL.Path, Query: in.URL.Query(), Header: in.Header.Clone(), Body: body,
	}
	if r.Resource != "namespaces" {
		r.Namespace = info.Namespace
	}
	if len(info.Parts) > 1 { // a name in a field selector does not count
		r.Name = info.Name
	}
	if r.Verb == "patch" && strings.HasPrefix(r.Header.Get("Content-Type"), "application/apply-patch") {
		r.Verb = "apply"
	}
	return r
}
