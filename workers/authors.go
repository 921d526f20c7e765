package workers

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

const (
	// policyRefusal is in what the chart's admission policy says of a request with no author.
	policyRefusal = "a Reckon request must name its writer"
	probePatience = 5 * time.Second
)

// dryRunner is what a real API server has beyond a [kube.Cluster].
type dryRunner interface {
	TryMerge(ctx context.Context, name kube.Name, body []byte) error
}

var _ dryRunner = (*kubeclient.Client)(nil)

// checkAuthor marks a request whose author nothing has checked, and refuses an approval
// that went round the policy. It fails only for an approval, which must not be guessed about.
func (l *look) checkAuthor(ctx context.Context, seen *events.RequestSeen) error {
	request := &seen.Request
	request.Unverified = false
	if request.By == "" && !request.NeedsApprover() {
		return nil
	}
	_, labelled := l.object.Labels[events.RequestPrefix+seen.ID]
	checked, err := l.policyChecks(ctx, labelled)
	request.Unverified = request.By != "" && !checked
	if checked || !request.NeedsApprover() {
		return nil
	}
	if err != nil || labelled {
		return err
	}
	checkedIfLabelled, err := l.policyChecks(ctx, true)
	if checkedIfLabelled {
		seen.Unreadable = fmt.Sprintf("on a %s, the right to approve is checked only if a label has the annotation's name; use the reckon command", l.instance().Kind)
	}
	return err
}

// policyChecks asks the API server whether it would refuse a request with no author on this instance.
// That is truer than a setting, since the policy may be off, removed, or exempt this kind.
func (l *look) policyChecks(ctx context.Context, labelled bool) (bool, error) {
	cluster, hasAdmission := l.config.Cluster.(dryRunner)
	if !hasAdmission {
		return false, nil
	}
	name := events.RequestPrefix + l.config.NewID()
	probe := kube.Metadata{Annotations: map[string]string{name: `{"action":"suspend"}`}}
	if labelled {
		probe.Labels = map[string]string{name: ""}
	}
	body, err := json.Marshal(map[string]kube.Metadata{"metadata": probe})
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	err = cluster.TryMerge(ctx, l.instanceName(), body)
	switch {
	case err == nil:
		return false, nil
	case forbidden(err) && strings.Contains(err.Error(), policyRefusal):
		return true, nil
	}
	return false, fmt.Errorf("finding out whether approvals are checked: %w", err)
}
