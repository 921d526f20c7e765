package sim

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/engine/workflow/address"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/executor"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

const (
	// ownNamespace is where the Secrets of Reckon's own are.
	ownNamespace = "reckon-system"
	// pollsUntilDone is how often a generated Workflow's server is asked before it says yes.
	pollsUntilDone = 4
)

// serverPort stands for every HTTP server.
type serverPort struct{ *process }

func (p serverPort) Send(request *http.Request, _ *address.Service, order executor.Order) (executor.Reply, error) {
	var body []byte
	if request.Body != nil {
		body, _ = io.ReadAll(request.Body) // It is in memory.
	}
	return call(request.Context(), p.process, writes, "send", phrase(order.Command.Subject()), func() (executor.Reply, error) {
		return p.serveHTTP(request, body, order)
	})
}

func goesToServer(command events.Command) bool { return command.HTTP != nil }

func reply(response events.Response) executor.Reply {
	text, isText := response.Body.(string)
	if !isText {
		text = compact(response.Body)
	}
	header := http.Header{}
	for name, value := range response.Headers {
		header.Set(name, value)
	}
	return executor.Reply{Response: &http.Response{StatusCode: response.Status, Header: header, Body: io.NopCloser(strings.NewReader(text))}}
}

func (s *simulation) serveHTTP(request *http.Request, body []byte, order executor.Order) (executor.Reply, error) {
	command := order.Command
	refused := &executor.NotSent{Reason: events.ReasonHTTPFailed, Message: "the server refuses it", Final: true}
	// Two workers that try one command get the same answer.
	succeeded, answered := s.answered[command.ID]
	if answered && !succeeded {
		return executor.Reply{}, refused
	}
	if s.failCalls > 0 && !answered {
		s.failCalls--
		s.strike(faultHandler, "the server of %s fails", command.Subject())
		if s.random.IntN(2) == 0 || command.HTTP.IsNotice {
			return reply(events.Response{Status: http.StatusServiceUnavailable, Headers: map[string]string{"Retry-After": "1"}}), nil
		}
		s.answered[command.ID] = false
		return executor.Reply{}, refused
	}
	s.tell("server", "%s", command.Subject())
	if command.HTTP.IsNotice {
		s.checker.notified(body)
		return reply(events.Response{Status: http.StatusOK}), nil
	}
	if !answered || s.suite.design != nil { // A poll that goes on for ever must not keep things from settling.
		s.lastEffect = s.now
	}
	s.answered[command.ID] = true
	s.checker.requestedOfServer(order, request.Header.Get("Idempotency-Key"))
	if s.suite.design != nil {
		return s.echo(request, command), nil
	}
	return s.suppliedResponse(s.checker.stepOf[command.ID]), nil
}

// echo answers a generated Workflow with its own token, and with something new each time.
func (s *simulation) echo(request *http.Request, command events.Command) executor.Reply {
	token := strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer ")
	if !slices.Contains(s.checker.secrets, token) {
		s.checker.noteSecret(encoded(token))
	}
	s.checker.servers.polls[command.ID]++
	polls := s.checker.servers.polls[command.ID]
	return reply(events.Response{Status: http.StatusOK, Body: tree{"done": polls >= pollsUntilDone, "polls": polls, "token": token, "encoded": encoded(token)}})
}

// suppliedResponse is the output that the files give a step. One that is made up meets any until.
func (s *simulation) suppliedResponse(step string) executor.Reply {
	response := events.Response{Status: http.StatusOK, Body: tree{}}
	_ = json.Unmarshal([]byte(s.outputOf(step)), &response) // A field that does not fit keeps its default.
	answer := reply(response)
	plan, name := splitStep(step)
	switch outputAmong(kube.MapAt(s.suite.outputs, plan), name).(type) {
	case nil, guessed:
		s.assumed["servers"] = "every HTTP request succeeds, with a response that meets its until"
		answer.Assumed = "the response is made up"
	}
	return answer
}

// withMadeUpSecrets gives a request a value for each Secret that is nowhere in the files or the cluster.
func (s *simulation) withMadeUpSecrets(order executor.Order) executor.Order {
	if order.Command.HTTP == nil || s.suite.design != nil {
		return order
	}
	request := *order.Command.HTTP
	fill := func(parts events.Parts, first string) events.Parts {
		parts = slices.Clone(parts)
		for i, part := range parts {
			if part.Secret == "" || s.hasSecret(ownNamespace, part.Secret) || s.hasSecret(order.Instance.Namespace, part.Secret) {
				continue
			}
			s.assumed["Secret/"+part.Secret+"/"+part.Key] = fmt.Sprintf("Secret/%s exists, and has the key %s", part.Secret, part.Key)
			parts[i] = events.Part{Text: "made-up.example"}
			if i == 0 {
				parts[i].Text = first + parts[i].Text
			}
		}
		return parts
	}
	request.URL, request.Body, request.Headers = fill(request.URL, "https://"), fill(request.Body, ""), slices.Clone(request.Headers)
	for i, header := range request.Headers {
		request.Headers[i].Value = fill(header.Value, "")
	}
	order.Command.HTTP = &request
	return order
}

func (s *simulation) hasSecret(namespace, name string) bool {
	key := model.Key{Kind: "Secret", Namespace: namespace, Name: name}
	return s.hub.Find(key) != nil || s.suite.find(key) != nil
}

// serverLedger is what the checker knows of HTTP requests and notices.
type serverLedger struct {
	// keys has the idempotency key of each request, and keyOwners the request of each key.
	keys      map[sentRequest]string
	keyOwners map[string]sentRequest
	// polls counts each command's responses, and recorded the records that only tell of one.
	polls, recorded map[string]int
	// told has what each notice that the receiver has was about, by id.
	told map[string]toldOf
	// owed counts the failures of runs that are recorded.
	owed map[toldOf]int
}

type sentRequest struct {
	life    *life
	run     int
	content string
}

type toldOf struct {
	Type string `json:"type"`
	UID  string `json:"uid"`
	Run  int    `json:"run"`
}

func newServerLedger() serverLedger {
	return serverLedger{
		keys: map[sentRequest]string{}, keyOwners: map[string]sentRequest{}, polls: map[string]int{}, recorded: map[string]int{},
		told: map[string]toldOf{}, owed: map[toldOf]int{},
	}
}

// requestedOfServer holds that a generated step's request always has one key, which no other has. Each of its items has another URL.
func (c *checker) requestedOfServer(order executor.Order, key string) {
	l, command := c.byID[order.Instance.Incarnation()], order.Command
	l.succeeded[c.stepOf[command.ID]] = true
	if c.suite.design == nil {
		return
	}
	sent := sentRequest{l, command.Run, command.Step + " " + command.HTTP.URL.String() + " " + command.HTTP.Body.String()}
	if known, ok := c.servers.keys[sent]; ok && known != key {
		c.fail(deduplication, "step %s of %s sent its request again with another idempotency key", command.Step, l.key)
	}
	if owner, ok := c.servers.keyOwners[key]; ok && owner != sent {
		c.fail(deduplication, "step %s of %s sent a request with the idempotency key of another", command.Step, l.key)
	}
	c.servers.keys[sent], c.servers.keyOwners[key] = key, sent
}

// notified reads a generated Workflow's message, which is the event as JSON.
func (c *checker) notified(body []byte) {
	c.checkForSecrets("a notice", body)
	if c.resting {
		c.fail(quietAtRest, "Reckon sent a notice although nothing had changed")
	}
	var event struct {
		Notices []struct {
			ID string `json:"id"`
			toldOf
		} `json:"notices"`
	}
	_ = json.Unmarshal(body, &event) // Any other body tells of nothing.
	for _, notice := range event.Notices {
		if known, ok := c.servers.told[notice.ID]; ok && known != notice.toldOf {
			c.fail(deduplication, "two notices have the id %s", notice.ID)
		}
		c.servers.told[notice.ID] = notice.toldOf
	}
}

// noteForServers reads what a record says of a generated Workflow's requests and notices.
func (c *checker) noteForServers(l *life, event events.Event) {
	if c.suite.design == nil {
		return
	}
	switch e := event.(type) {
	case events.RunFailed:
		if c.suite.design.notifies && l.revision.Name == designName && !e.Reason.ByRequest() {
			c.servers.owed[toldOf{string(events.NoticeFailed), l.instance.UID, e.Run}]++
		}
	case events.NoticeSent:
		if _, told := c.servers.told[e.ID]; !told {
			c.fail(convergence, "the history of %s says that notice %s was sent, and the receiver never got it", l.key, e.ID)
		}
	case events.CommandTried:
		id := c.commands[issued{l, e.Number}]
		if e.Reason != events.ReasonCondition { // The next poll is then news.
			delete(c.servers.recorded, id)
			return
		}
		c.servers.recorded[id]++
		if c.servers.recorded[id] >= pollsUntilDone-1 && c.healed && c.servers.polls[id] < pollsUntilDone {
			c.fail(workIsBounded, "each poll of %s adds to its history", l.key)
		}
	}
}

// checkFailuresWereTold comes last. A notice is excused if its record may have been lost, or its Workflow may have gone.
func (s *simulation) checkFailuresWereTold() {
	servers := s.checker.servers
	for _, l := range s.checker.lives {
		for run := 1; run <= len(l.plans) && !l.recovering && !l.unselected && !l.untidy; run++ {
			failure, told := toldOf{string(events.NoticeFailed), l.instance.UID, run}, 0
			for _, about := range servers.told {
				if about == failure {
					told++
				}
			}
			if told < servers.owed[failure] {
				s.fail(convergence, "run %d of %s failed %d times, and the receiver was told of %d", run, l.key, servers.owed[failure], told)
			}
		}
	}
}

// unsent names an instance with a notice that has yet to go out. One whose Workflow has gone has no receiver.
func (s *simulation) unsent() string {
	for _, l := range s.checker.lives {
		if notices := s.reader.state(l.instance).Notices(); len(notices.Unsent) > 0 && s.findWorkflow(l.revision.Name) != nil {
			return fmt.Sprintf("a notice of %s is never sent: %s", l.key, notices.Delay)
		}
	}
	return ""
}
