package workers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// maxRequestBytes is far above what the command line writes.
	maxRequestBytes = 16 << 10
	// policyRefusal is part of the message with which the chart's admission policy refuses a request that has no author.
	policyRefusal = "a Reckon request must name its writer"
	probeTimeout  = 5 * time.Second
)

func isRequest(annotation string) bool { return strings.HasPrefix(annotation, events.RequestPrefix) }

func (g *gatherer) hasRequests() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(g.object.Annotations)), isRequest)
}

// learnRequests takes new requests only once the answered ones are off the object, so that a checkpoint can list all that are on it.
func (g *gatherer) learnRequests(ctx context.Context, turn *engine.Turn) {
	var unanswered []events.RequestSeen
	for _, name := range slices.Sorted(maps.Keys(g.object.Annotations)) {
		id, ok := strings.CutPrefix(name, events.RequestPrefix)
		if !ok {
			continue
		}
		if turn.Answered(id) {
			return
		}
		if seen, mine := g.readRequest(id, g.object.Annotations[name]); mine {
			unanswered = append(unanswered, seen)
		}
	}
	slices.SortStableFunc(unanswered, func(a, b events.RequestSeen) int { return a.Request.At.Compare(b.Request.At) })
	for _, seen := range unanswered[:min(len(unanswered), engine.RequestsPerTurn)] {
		if err := g.checkAuthor(ctx, g.instanceName(), g.object.Labels, &seen); err != nil {
			g.retryIn(ctx, pollPeriod, err)
			continue
		}
		turn.Learn(seen)
	}
}

func parseRequest(id, text string) events.RequestSeen {
	seen := events.RequestSeen{ID: id}
	if len(text) > maxRequestBytes {
		seen.Unreadable = "it is larger than 16 KiB"
	} else if err := jsonv2.Unmarshal([]byte(text), &seen.Request); err != nil {
		// This decoder refuses a repeated field and heeds case, so it reads the action and author that the admission policy saw.
		seen.Request, seen.Unreadable = events.Request{}, err.Error()
	}
	return seen
}

// readRequest parses a request, and reports whether this incarnation is the one to answer it. Where
// several workflows manage an object, the first by name answers the requests that name none of them.
func (g *gatherer) readRequest(id, text string) (events.RequestSeen, bool) {
	seen := parseRequest(id, text)
	own, named := g.instance().Workflow, seen.Request.Workflow
	var managers []string
	g.locked(func() {
		if d := g.definitions[named]; d.exists() {
			named = d.latest.Name
		}
		for _, inc := range g.incarnationsOf(g.inc.id.Key) {
			if instance := inc.state.Instance; inc != g.inc && instance.UID == g.object.UID && !inc.state.Ended {
				managers = append(managers, instance.Workflow)
			}
		}
	})
	if named == own || named == "" && len(managers) == 0 {
		return seen, true
	}
	if slices.Contains(managers, named) || len(managers) > 0 && (slices.Min(managers) < own || g.inc.state.Ended) {
		return seen, false
	}
	managers = append(managers, own)
	slices.Sort(managers)
	seen.Unreadable = "it must name its workflow, one of " + strings.Join(managers, ", ")
	return seen, true
}

// checkAuthor marks a request whose author nothing has checked, and refuses an approval that has evaded
// the admission policy. It returns an error only for an approval, which must wait until the answer is known.
func (c *cache) checkAuthor(ctx context.Context, object kube.Name, objectLabels map[string]string, seen *events.RequestSeen) error {
	request := &seen.Request
	request.Unverified = false
	if request.By == "" && !request.NeedsApprover() {
		return nil
	}
	_, labelled := objectLabels[events.RequestPrefix+seen.ID]
	checked, err := c.policyChecks(ctx, object, labelled)
	request.Unverified = request.By != "" && !checked
	if checked || !request.NeedsApprover() {
		return nil
	}
	if err != nil || labelled {
		return err
	}
	checkedIfLabelled, err := c.policyChecks(ctx, object, true)
	if checkedIfLabelled {
		seen.Unreadable = fmt.Sprintf("on a %s, the right to approve is checked only if a label has the annotation's name; use the reckon command", object.Kind.Kind)
	}
	return err
}

// policyChecks finds out, by a dry run, whether the API server would refuse a request with no author on an object.
// No setting could tell, since the policy may be off, removed, or exempt this kind.
func (c *cache) policyChecks(ctx context.Context, object kube.Name, labelled bool) (bool, error) {
	if c.dryRunner == nil {
		return false, nil
	}
	name := events.RequestPrefix + c.newID()
	probe := kube.Metadata{Annotations: map[string]string{name: `{"action":"suspend"}`}}
	if labelled {
		probe.Labels = map[string]string{name: ""}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := c.dryRunner.TryMerge(ctx, object, kube.Encode(map[string]kube.Metadata{"metadata": probe}))
	switch {
	case err == nil:
		return false, nil
	case forbidden(err) && strings.Contains(err.Error(), policyRefusal):
		return true, nil
	}
	return false, fmt.Errorf("finding out whether approvals are checked: %w", err)
}
