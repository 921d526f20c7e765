package clustertest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Rule is one way in which a [Proxy] misbehaves.
type Rule struct {
	proxy *Proxy
	match Match
	act   func(*exchange)
	taken []*Request // guarded by the proxy's lock
}

// Held is a rule that keeps requests from the API server.
type Held struct {
	*Rule
	release  func()
	answered sync.WaitGroup
}

// Hold keeps matching requests until [Held.Release]. They then reach the API
// server even if their client has given up or died.
func (p *Proxy) Hold(match Match) *Held {
	released := make(chan struct{})
	held := &Held{release: sync.OnceFunc(func() { close(released) })}
	// Counting as the rule matches, under the proxy's lock, means that Release
	// cannot miss a request that is just arriving.
	where := match.Where
	match.Where = func(r Request) bool {
		if where == nil && r.Resource == "" || where != nil && !where(r) {
			return false
		}
		held.answered.Add(1)
		return true
	}
	held.Rule = p.add(match, func(x *exchange) {
		select {
		case <-released:
		case <-p.life.Done():
		}
		ctx := p.life
		if x.request.Verb == "watch" {
			ctx = x.in.Context()
		}
		response := p.send(ctx, x) //nolint:bodyclose // relay closes it
		held.answered.Done()
		x.relay(response)
	})
	return held
}

// Release removes the rule, lets the held requests go, and returns them once
// the API server has answered.
func (h *Held) Release() []Request {
	h.Remove()
	h.release()
	h.answered.Wait()
	return h.Requests()
}

// Fail answers matching requests with an HTTP status, and does not pass them on.
func (p *Proxy) Fail(match Match, code int) *Rule {
	return p.add(match, func(x *exchange) {
		resource := schema.GroupResource{Group: x.request.Group, Resource: x.request.Resource}
		failure := apierrors.NewGenericServerResponse(code, x.in.Method, resource, x.request.Name, "refused by the test's proxy", 0, false)
		x.answer(code, status(failure))
	})
}

// LoseAnswer lets matching requests take effect, then breaks them off with no answer.
func (p *Proxy) LoseAnswer(match Match) *Rule {
	return p.add(match, func(x *exchange) {
		if response := p.send(p.life, x); response != nil {
			response.Body.Close()
		}
		abort()
	})
}

// Gone answers matching watches as the API server does when their
// resourceVersion has expired: with 200 and then an event that holds a 410.
// Watches that are open go on; see [Proxy.EndWatches].
func (p *Proxy) Gone(match Match) *Rule {
	match.Verb = "watch"
	return p.add(match, func(x *exchange) {
		expired := apierrors.NewResourceExpired("too old resource version: " + x.request.Query.Get("resourceVersion"))
		x.answer(http.StatusOK, map[string]any{"type": "ERROR", "object": status(expired)})
	})
}

// Silence makes matching watches, open ones too, deliver nothing more and stay
// open until their client ends them. Removing the rule spares only later watches.
func (p *Proxy) Silence(match Match) *Rule {
	match.Verb = "watch"
	rule := p.add(match, func(x *exchange) {
		x.silent.Store(true)
		p.pass(x)
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	for x := range p.watches {
		if !slices.Contains(rule.taken, x.request) && rule.take(x) {
			x.silent.Store(true)
		}
	}
	return rule
}

// Remove lets later requests pass.
func (r *Rule) Remove() {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	r.proxy.rules = slices.DeleteFunc(r.proxy.rules, func(other *Rule) bool { return other == r })
}

// Requests returns the requests that the rule has taken.
func (r *Rule) Requests() []Request {
	r.proxy.mu.Lock()
	defer r.proxy.mu.Unlock()
	requests := make([]Request, len(r.taken))
	for i, request := range r.taken {
		requests[i] = *request
	}
	return requests
}

// Wait returns once the rule has taken at least n requests.
func (r *Rule) Wait(t testing.TB, n int) {
	t.Helper()
	Eventually(t, "requests to reach the proxy's rule", func() error {
		if got := len(r.Requests()); got < n {
			return fmt.Errorf("it has taken %d of %d", got, n)
		}
		return nil
	})
}

func (p *Proxy) add(match Match, act func(*exchange)) *Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	rule := &Rule{proxy: p, match: match, act: act}
	p.rules = slices.Insert(p.rules, 0, rule)
	return rule
}

// take claims a request if the rule applies. The caller holds the proxy's lock.
func (r *Rule) take(x *exchange) bool {
	if r.match.Times > 0 && len(r.taken) >= r.match.Times || !r.match.matches(*x.request) {
		return false
	}
	r.taken = append(r.taken, x.request)
	return true
}

func status(err *apierrors.StatusError) metav1.Status {
	status := err.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	return status
}

func (x *exchange) answer(code int, body any) {
	x.out.Header().Set("Content-Type", "application/json")
	x.out.WriteHeader(code)
	_ = json.NewEncoder(x.out).Encode(body) // the client may have gone
}
