package workflow

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
	"github.com/reckon-dev/reckon/events"
)

const (
	fieldNotify  = "notify"
	maxReceivers = 10
	varEvent     = "event"
)

// Receiver is one entry of a Workflow's notify, which is no part of its revision.
type Receiver struct {
	// ID depends on the request alone. Name is like "notify[0]".
	ID, Name string
	Types    []events.NoticeType

	request *expr.Template
	// isChat means that its body is in the form that Slack takes, and others have copied.
	isChat bool
	node   document.Node
}

func notifyFormat() *schema.Schema {
	return boundedList(schema.ObjectOf(schema.Fields{
		"events": schema.ListOf(enumOf("Failed Approval Degraded Recovered")).Describe("What to tell of; all four by default."),
		"http": schema.ObjectOf(requestFields("What to send, with expressions that read event. By default the event as JSON.")).
			Require("url").Describe("The request that tells of an event. Its Secrets are in Reckon's own namespace."),
	}).Require("http"), maxReceivers, "Whom to tell when an instance fails, waits for approval, is degraded or recovers. It is no part of the revision.")
}

// noticeFields are those of one notice.
func noticeFields() schema.Fields {
	fields := schema.Fields{"run": schema.Integer()}
	for name := range strings.FieldsSeq("id type time workflow instance kind namespace name uid plan step reason cause next message") {
		fields[name] = schema.String()
	}
	return fields
}

func eventSchema() *schema.Schema {
	fields := noticeFields()
	fields["count"], fields["notices"] = schema.Integer(), schema.ListOf(schema.ObjectOf(noticeFields()))
	return schema.ObjectOf(fields)
}

// NotifyOf gives the notify of a Workflow that compiles, as [LoadReceivers] reads it, or nil.
func NotifyOf(doc document.Document) json.RawMessage {
	n := doc.Root().Get("spec").Get(fieldNotify)
	if len(n.Items()) == 0 {
		return nil
	}
	value, _ := document.Canonical(n.Value)
	data, _ := json.Marshal(value)
	return data
}

// LoadReceivers restores the receivers of an accepted Workflow.
func LoadReceivers(data json.RawMessage) ([]*Receiver, error) {
	if len(data) == 0 {
		return nil, nil
	}
	value, err := document.DecodeJSON(data)
	if err != nil {
		return nil, err
	}
	report, n := &document.Report{}, document.Node{Value: value, Field: fieldNotify}
	notifyFormat().Validate(report, n)
	receivers, _ := compileReceivers(report, n)
	if report.ErrorCount() > 0 {
		return nil, report.Problems().Errors()
	}
	return receivers, nil
}

// compileReceivers uses a compiler of its own, since one message may be about many instances, and so sees none of them.
func compileReceivers(report *document.Report, list document.Node) (receivers []*Receiver, expressions *expr.Compiler) {
	if len(list.Items()) == 0 || len(list.Items()) > maxReceivers {
		return nil, nil
	}
	expressions = expr.NewCompiler(report, []string{varEvent})
	for i, n := range list.Items() {
		request := requestNode(n.Get("http"))
		refuseBadHeaders(report, request.Get("headers"))
		body := request.Get("body")
		receiver := &Receiver{
			ID: events.Digest(request.Value)[:8], Name: fmt.Sprintf("%s[%d]", fieldNotify, i), Types: noticeTypes(report, n.Get("events")), node: n.Get("http"),
			isChat: body.Get("text").Present() || body.Get("blocks").Present() || body.Get("attachments").Present(),
			request: expressions.Compile(request, expr.Options{
				Variable: func(string) expr.Variable { return expr.Variable{} }, Refuse: refuseInNotify, IsRequest: true,
			}),
		}
		if same := find(receivers, func(other *Receiver) bool { return other.ID == receiver.ID }); same != nil {
			same.Types = appendNew(same.Types, receiver.Types...)
		} else {
			receivers = append(receivers, receiver)
		}
	}
	return receivers, expressions
}

func refuseInNotify(read expr.Read) string {
	if read.Variable == varEvent {
		return ""
	}
	return read.Variable + " cannot be read here: notify sees only event, as in event.name and event.namespace"
}

func noticeTypes(report *document.Report, list document.Node) (types []events.NoticeType) {
	if !list.Present() {
		return []events.NoticeType{events.NoticeFailed, events.NoticeApproval, events.NoticeDegraded, events.NoticeRecovered}
	}
	if document.TypeOf(list.Value) == document.TypeArray && len(list.Items()) == 0 {
		report.Errorf(list, "names no event; leave it out to be told of all")
	}
	for _, item := range list.Items() {
		types = append(types, events.NoticeType(item.Text()))
	}
	return types
}

func (k *checker) checkNotify() {
	receivers, expressions := compileReceivers(k.Report, k.spec.Get(fieldNotify))
	k.revision.receivers = receivers
	variable := func(name string) *schema.Schema {
		return map[string]*schema.Schema{varEvent: eventSchema(), expr.VarOutputs: schema.AnyObject()}[name]
	}
	for _, receiver := range receivers {
		before := k.ErrorCount()
		expressions.Check(receiver.request, expr.Types{Variable: variable, Result: requestSchema})
		if k.ErrorCount() > before {
			continue
		}
		switch known := checkRequest(k.Report, receiver.node, receiver.request); {
		case receiver.request.ChoosesSecret():
			k.Errorf(receiver.node, "an event cannot choose a Secret; write a receiver for each, with its own events")
		case known.Chosen:
			k.Errorf(receiver.node.Get("url"), "one message may be about many namespaces, so its host must be the same for all; write the host in full, as NAME.NAMESPACE.svc for a Service, or put the URL in a Secret")
		}
	}
}

// Wants reports whether the receiver has asked for notices of a type.
func (r *Receiver) Wants(notice events.NoticeType) bool { return slices.Contains(r.Types, notice) }

// SecretKeys lists what the receiver's request reads of the Secrets in Reckon's namespace.
func (r *Receiver) SecretKeys() events.Parts {
	known, _ := outlineOf(r.request) // a receiver that has an error is never loaded
	return known.secretKeys()
}

// Request gives the request that tells of an event. It has no key yet.
func (r *Receiver) Request(event map[string]any) (events.HTTPRequest, error) {
	fields, err := r.evaluate(event)
	if err != nil {
		return events.HTTPRequest{}, err
	}
	if r.isChat {
		escaped, err := r.evaluate(escapedForChat(event))
		if err != nil {
			return events.HTTPRequest{}, err
		}
		fields["body"] = escaped["body"]
	}
	takesBody := slices.Contains([]string{"", http.MethodPost, http.MethodPut, http.MethodPatch}, r.node.Get("method").Text())
	if fields["body"] == nil && takesBody {
		fields["body"] = event
	}
	request, err := requestOf(fields, "")
	request.IsNotice = true
	return request, err
}

func (r *Receiver) evaluate(event any) (map[string]any, error) {
	tree, err := r.request.Request(func(name string) (any, bool) { return event, name == varEvent })
	fields, _ := tree.(map[string]any)
	return fields, err
}

var (
	chatEntities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	// chatMention matches what may notify people even with no brackets round it.
	chatMention = regexp.MustCompile(`\B@`)
)

// escapedForChat keeps what instances and their pods say from making links or mentions.
func escapedForChat(value any) any {
	switch value := value.(type) {
	case string:
		return chatMention.ReplaceAllString(chatEntities.Replace(value), "@\u200b")
	case []any:
		list := slices.Clone(value)
		for i, item := range list {
			list[i] = escapedForChat(item)
		}
		return list
	case map[string]any:
		object := maps.Clone(value)
		for key, field := range value {
			object[key] = escapedForChat(field)
		}
		return object
	}
	return value
}
