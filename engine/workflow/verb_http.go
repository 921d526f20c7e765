package workflow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// VerbHTTP sends the request that is the step's Body: see [RenderRequest].
const VerbHTTP Verb = "http"

// VarResponse is what an until reads. It is not reserved, since a stored revision may have it as an id.
const VarResponse = "response"

var httpVerb = &verbSpec{
	name:    VerbHTTP,
	traits:  Traits{HasOutput: true, HasSideEffects: true, ActsOutside: true, RunsWhenGone: true},
	body:    httpFormat(),
	output:  responseSchema,
	compile: compileHTTP,
	check:   checkHTTP,
}

var responseSchema = schema.ObjectOf(schema.Fields{"status": schema.Integer(), "headers": schema.MapOf(schema.String()), "body": nil})

func httpFormat() *schema.Schema {
	fields := requestFields("Text, or anything else to be sent as JSON. It may hold expressions and secretValue.")
	fields["until"] = schema.AnyValue().Describe("An expression about response. The request is repeated until it is true.")
	return schema.ObjectOf(fields).Require("url").Describe("Sends an HTTP request. The step's output is the response: its status, headers and body.")
}

func compileHTTP(c *compiler, n document.Node, s *Step, at site) {
	request, until := n.Get("http"), n.Get("http").Get("until")
	refuseBadHeaders(c.Report, request.Get("headers"))
	inRequest, inUntil := at.wanting(requestSchema), at
	inRequest.isRequest, inUntil.hasResponse = true, true
	s.Body, s.Until, s.Timeout = c.template(requestNode(request), inRequest), c.condition(until, inUntil), defaultTimeout
	s.needs(s.Body)
	s.needs(s.Until)
	if s.Until != nil && !c.meansResponse(VarResponse) {
		c.KeyErrorf(until, "%s names a use, a resource or a let value, and here it must mean the response; name that otherwise", VarResponse)
	}
}

// meansResponse is false of every name in a workflow that has given that one to something else.
func (c *compiler) meansResponse(name string) bool {
	_, isID := c.objects[name]
	_, isLet := c.lets[name]
	return name == VarResponse && !isID && !isLet
}

var podIPAsHost = regexp.MustCompile(`://\$\{\s*item\.ip\s*\}`)

func checkHTTP(k *checker, n document.Node, s *Step) {
	request := n.Get("http")
	checkRequest(k.Report, request, s.Body)
	if s.ItemsArePods() && podIPAsHost.MatchString(request.Get("url").Text()) {
		k.Errorf(request.Get("url"), "an expression may not choose an IP address; reach the pod through its headless Service, as in ${item.name}.SERVICE.${item.namespace}.svc, or use exec")
	}
	if s.Until != nil && s.Until.IsExpression() && s.Until.Compiled() && !slices.Contains(s.Until.Mentions(), VarResponse) {
		k.Errorf(request.Get("until"), "does not read response; to wait for something else, use a wait step")
	}
	for _, read := range s.Until.ReadsOf(VarResponse) {
		if len(read) > 1 && read[0] == "headers" && read[1] != strings.ToLower(read[1]) {
			k.Errorf(request.Get("until"), "the names of a response's headers are in lower case; write %q", strings.ToLower(read[1]))
		}
	}
}
