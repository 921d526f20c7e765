package projections

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/shell"
)

// InstanceNotice is a notice, and the instance that it is about. For a rollout, that is the Workflow.
type InstanceNotice struct {
	Instance events.Instance
	events.Notice
}

// A message about many notices spells out so many, each up to so many characters.
const maxSpeltOut, longestSpeltOut = 5, 300

var pluralOf = map[events.NoticeType]string{
	events.NoticeFailed: "failures", events.NoticeApproval: "steps wait for approval", events.NoticeDegraded: "degradations", events.NoticeRecovered: "recoveries",
}

// EventOf gives what a receiver's expressions see as event, for one or more notices of one type and one workflow.
func EventOf(notices []InstanceNotice) map[string]any {
	event, each := notices[0].fields(), make([]any, len(notices))
	ids, instances := make([]string, len(notices)), map[string]bool{}
	for i, notice := range notices {
		each[i], ids[i], instances[notice.Instance.UID] = notice.fields(), notice.ID, true
	}
	event["count"], event["notices"] = int64(len(notices)), each
	if len(notices) == 1 {
		return event
	}
	lines := []string{fmt.Sprintf("%d %s", len(notices), pluralOf[notices[0].Type])}
	for _, notice := range notices[:min(len(notices), maxSpeltOut)] {
		lines = append(lines, fmt.Sprintf("%s: %.*s", notice.instance(), longestSpeltOut, notice.Cause))
	}
	if more := len(notices) - maxSpeltOut; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	cause, next := strings.Join(lines, "\n"), "reckon list "+shell.Word(strings.ToLower(notices[0].Instance.Kind))+" -A"
	slices.Sort(ids)
	event["id"], event["cause"], event["next"], event["message"] = events.Digest(ids), cause, next, withNext(cause, next)
	if len(instances) > 1 {
		event["instance"] = fmt.Sprintf("%s and %d more", notices[0].instance(), len(instances)-1)
	}
	return event
}

func withNext(cause, next string) string {
	if next == "" {
		return cause
	}
	return cause + "\nnext: " + next
}

func (n InstanceNotice) instance() string {
	if n.Instance.Namespace == "" {
		return n.Instance.String()
	}
	return n.Instance.String() + " in " + n.Instance.Namespace
}

func (n InstanceNotice) fields() map[string]any {
	return map[string]any{
		"id": n.ID, "type": string(n.Type), "time": n.Time.UTC().Format(time.RFC3339), "workflow": n.Instance.Workflow,
		"instance": n.instance(), "kind": n.Instance.Kind, "namespace": n.Instance.Namespace, "name": n.Instance.Name, "uid": n.Instance.UID,
		"run": int64(n.Run), "plan": n.Plan, "step": n.Step, "reason": string(n.Reason),
		"cause": n.Cause, "next": n.Next, "message": withNext(n.Cause, n.Next),
	}
}
