package events

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// HTTPRequest is a request as the history keeps it: whole, but for the values of Secrets.
type HTTPRequest struct {
	// Key is the same each time that this request is sent.
	Key     string   `json:"key"`
	Method  string   `json:"method"`
	URL     Parts    `json:"url"`
	Headers []Header `json:"headers,omitempty"`
	// Body is encoded already, but for its Secrets.
	Body     Parts        `json:"body,omitempty"`
	Encoding BodyEncoding `json:"encoding,omitempty"`
	// Polls means that a response leaves the command pending, for the engine to judge. With AnyStatus, so does one that is no success.
	Polls     bool `json:"polls,omitempty"`
	AnyStatus bool `json:"anyStatus,omitempty"`
	// Seconds is the step's timeout, which no try may outlast. Zero is none.
	Seconds int `json:"seconds,omitempty"`
	// IsNotice means that only the status of the response counts.
	IsNotice bool `json:"isNotice,omitempty"`
}

// Header is one header of a request.
type Header struct {
	Name  string `json:"name"`
	Value Parts  `json:"value"`
}

// BodyEncoding says how a Secret's value is escaped in a body.
type BodyEncoding string

// A body with no encoding is plain text.
const (
	EncodingJSON BodyEncoding = "json"
	EncodingForm BodyEncoding = "form"
)

// Parts is text that remembers where each part of it came from.
type Parts []Part

// Part is text, or a key of a Secret.
type Part struct {
	Text   string `json:"text,omitempty"`
	Secret string `json:"secret,omitempty"`
	Key    string `json:"key,omitempty"`
	// Variable means that an instance may have chosen it. Any other part is the word of the Workflow's author.
	Variable bool `json:"variable,omitempty"`
}

// String shows each Secret as the call that names it.
func (p Parts) String() string {
	var text strings.Builder
	for _, part := range p {
		if part.Secret == "" {
			text.WriteString(part.Text)
		} else {
			fmt.Fprintf(&text, "${secretValue('%s', '%s')}", part.Secret, part.Key)
		}
	}
	return text.String()
}

// Response is the output of a request. The names of its headers are in lower case.
type Response struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	// Body is text unless it is JSON.
	Body any `json:"body"`
}

// ResponseSeen is a newer response to a command that polls. It is recorded only along with a decision, so polling adds nothing to a history.
type ResponseSeen struct {
	event
	Number int64           `json:"number"`
	Output json.RawMessage `json:"output"`
}

// longestShownURL leaves room in a message for what went wrong.
const longestShownURL = 200

func requestOf(command Command) (sort, name string) {
	request := cmp.Or(command.HTTP, &HTTPRequest{})
	shown := []rune(request.URL.String())
	if len(shown) > longestShownURL {
		shown = append(shown[:longestShownURL], '…')
	}
	return "request", request.Method + " " + string(shown)
}
