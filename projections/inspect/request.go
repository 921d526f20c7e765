package inspect

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
	"github.com/reckon-dev/reckon/projections"
)

// maxRequestBytes is the most that a worker reads.
const maxRequestBytes = 16 << 10

// Asked is a request that has been made.
type Asked struct {
	ID string
	// Answer is the zero value until there is one.
	Answer engine.Answer

	in     *Installation
	action events.Action
	found  Found
	// terminating means that it was made of an instance that was being deleted.
	terminating bool
}

// Ask writes a request on a live instance, unless another has taken its name.
// It fills in the UID, workflow, author and time, and confines an approval or
// a rejection to the run that is seen to wait.
func (in *Installation) Ask(ctx context.Context, found Found, request events.Request) (*Asked, error) {
	ref := found.Instance.Ref
	if !found.Object.Exists() {
		return nil, fmt.Errorf("%s (UID %s) no longer exists, so it takes no requests", ref, found.Instance.UID)
	}
	if err := in.Readable(found); err != nil {
		return nil, err
	}
	if request.Action == events.ActionApprove || request.Action == events.ActionReject {
		if err := confine(&request, in.Report(ctx, found)); err != nil {
			return nil, err
		}
	}
	if in.DryRun && request.Action == events.ActionRun {
		if err := in.rehearseRun(ctx, found, request); err != nil {
			return nil, err
		}
	}
	return in.put(ctx, found, request)
}

func (in *Installation) put(ctx context.Context, found Found, request events.Request) (*Asked, error) {
	ref := found.Instance.Ref
	request.UID, request.Workflow = found.Instance.UID, found.Instance.Workflow
	request.By, request.At = whoAmI(ctx, in.Cluster), time.Now().UTC()
	asked := &Asked{ID: uuid.NewString(), in: in, action: request.Action, found: found, terminating: found.Object.Terminating()}
	// Only the cluster knows whether this user may approve, and only the worker whether that is needed.
	request.MayApprove = request.Action == events.ActionAbandon && request.Target == ""
	err := asked.write(ctx, request)
	if request.MayApprove && apierrors.IsForbidden(err) {
		request.MayApprove = false
		err = asked.write(ctx, request)
	}
	if apierrors.IsInvalid(err) || apierrors.IsConflict(err) || kube.Absent(err) {
		if now, readErr := in.Cluster.Get(ctx, found.Name()); kube.Absent(readErr) || readErr == nil && now.UID != request.UID {
			return nil, fmt.Errorf("%s was deleted or replaced just now, so the request was not made", ref)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("writing the request on %s: %w", ref, err)
	}
	return asked, nil
}

func (a *Asked) write(ctx context.Context, request events.Request) error {
	text, err := encodeRequest(request)
	if err != nil {
		return err
	}
	if len(text) > maxRequestBytes {
		return fmt.Errorf("the request is %d bytes, and the limit is %d: shorten its arguments or note", len(text), maxRequestBytes)
	}
	metadata := kube.Metadata{UID: request.UID, Annotations: map[string]string{a.Annotation(): string(text)}}
	if a.found.Attached {
		// On a kind whose annotations are copied about, the label has the admission policy check the request.
		metadata.Labels = map[string]string{a.Annotation(): ""}
	}
	patch := kube.Encode(map[string]kube.Metadata{"metadata": metadata})
	if a.in.DryRun {
		return a.in.Cluster.TryMerge(ctx, a.found.Name(), patch)
	}
	object, err := a.in.Cluster.Patch(ctx, a.found.Name(), kube.Patch{Merge: true, Body: patch})
	if err == nil {
		a.found.Object = object
	}
	return err
}

// encodeRequest escapes no more than JSON demands, since the admission policy compares the author's name as text.
func encodeRequest(request events.Request) ([]byte, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	text := jsontext.Value(data)
	err = text.Format()
	return text, err
}

// Annotation is the name under which the request is on the instance until it is answered.
func (a *Asked) Annotation() string { return events.RequestPrefix + a.ID }

// confine keeps a verdict from reaching a run that began after its author looked.
func confine(request *events.Request, report Report) error {
	all := approvals(report)
	waiting := slices.DeleteFunc(slices.Clone(all), func(a approval) bool {
		return request.Run != 0 && a.run != request.Run || request.Step != "" && !engine.StepIsMeant(a.step, engine.StepName(request.Step))
	})
	switch {
	case len(waiting) > 1:
		return ambiguous("several steps wait for approval; which is meant?", choicesOf(waiting))
	case len(waiting) == 1:
		request.Run, request.Step = waiting[0].run, cmp.Or(request.Step, waiting[0].step)
		if workflow.DeclaredName(waiting[0].step) != waiting[0].step { // nor may it reach a group's next item
			request.Step = waiting[0].step
		}
	case len(all) > 0 && request.Run == 0:
		return hopeless{ambiguous(fmt.Sprintf("no step %q waits for approval; what waits is", request.Step), choicesOf(all))}
	default:
		request.Run = cmp.Or(request.Run, report.Summary.Run, 1)
	}
	return nil
}

func choicesOf(waiting []approval) []string {
	choices := make([]string, len(waiting))
	for i, a := range waiting {
		choices[i] = fmt.Sprintf("%s --run %d", a.step, a.run)
	}
	return choices
}

// whoAmI is empty where the cluster will not say.
func whoAmI(ctx context.Context, cluster *kubeclient.Client) string {
	kind := kube.Kind{Group: "authentication.k8s.io", Version: "v1", Kind: "SelfSubjectReview"}
	review, err := cluster.Create(ctx, kube.Name{Kind: kind, Name: "self"}, []byte(`{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`), false)
	var fields struct {
		Status struct{ UserInfo struct{ Username string } }
	}
	if err != nil || json.Unmarshal(review.Raw, &fields) != nil {
		return ""
	}
	return fields.Status.UserInfo.Username
}

// answerIn finds the answer in the history, or else the status.
func (a *Asked) answerIn(found Found) (engine.Answer, bool) {
	var answers []engine.Answer
	if found.History != nil {
		answers = found.History.State.Answers
	} else if found.hasStatus() {
		answers = StatusOf(found.Object).Requests
	}
	i := slices.IndexFunc(answers, func(answer engine.Answer) bool { return answer.ID == a.ID })
	if i < 0 {
		return engine.Answer{}, false
	}
	return answers[i], true
}

// Await returns when a worker has answered and taken the request off the
// instance, by when the status shows what followed from it.
func (a *Asked) Await(ctx context.Context) error {
	return a.in.Follow(ctx, a.found, func(found Found) (bool, error) {
		a.found = found
		if answer, ok := a.answerIn(found); ok {
			a.Answer = answer
		}
		_, waiting := found.Object.Annotations[a.Annotation()]
		switch {
		case waiting:
			return false, nil
		case a.Answer.ID != "":
			return true, nil
		case found.isWorkflow:
			return true, hopeless{fmt.Errorf("the request is no longer on %s, and has no answer: it was withdrawn, or the Workflow was deleted", found.Instance.Ref)}
		case (a.in.Store == nil || found.outdated != nil) && !found.Object.Exists() && a.mayEndTeardown():
			// No status is written once a teardown is over.
			a.Answer = engine.Answer{ID: a.ID, Action: a.action, Accepted: true, Message: "the instance is gone"}
			return true, nil
		case a.in.Store == nil:
			return true, a.in.NeedStore("the request is no longer on " + found.Instance.String() + " and its status has no answer, so finding one")
		case found.History != nil && found.History.State.Ended && !found.Object.Exists():
			return true, hopeless{fmt.Errorf("%s was deleted before the request was answered", found.Instance.Ref)}
		}
		return false, nil
	})
}

func (a *Asked) mayEndTeardown() bool {
	return a.terminating && slices.Contains([]events.Action{events.ActionAbandon, events.ActionSkip, events.ActionRetry, events.ActionApprove}, a.action)
}

// AwaitRun returns when the run that the request started or acted on has
// ended, calling each with every report on the way. Unless the run succeeded,
// the error wraps [ErrHopeless].
func (a *Asked) AwaitRun(ctx context.Context, each func(Report)) error {
	if a.action != events.ActionRun && a.Answer.Run == 0 {
		return nil
	}
	failure := ""
	return a.in.Follow(ctx, a.found, func(found Found) (bool, error) {
		answer, known := a.answerIn(found)
		if known {
			a.Answer = answer
		}
		report := a.in.Report(ctx, found)
		each(report)
		for _, f := range report.Summary.Failures {
			if f.Run == a.Answer.Run && f.Step != "" {
				failure = fmt.Sprintf(" at step %s: %s", f.Step, f.Message)
			}
		}
		over := !a.Answer.Accepted || slices.Contains([]engine.Phase{engine.Succeeded, engine.Failed, engine.Superseded}, a.Answer.Phase)
		if found.History != nil && found.hasStatus() && over {
			// The status is written last, and is what the next command in a script may read.
			found.History = nil
			if stored, ok := a.answerIn(found); ok && stored.Accepted && stored.Phase != a.Answer.Phase && report.State != projections.Ended {
				return false, nil
			}
		}
		switch {
		case !a.Answer.Accepted:
			return true, hopeless{errors.New("refused: " + a.Answer.Message)}
		case a.Answer.Phase == engine.Succeeded:
			return true, nil
		case a.Answer.Phase == engine.Failed:
			return true, hopeless{fmt.Errorf("run %d failed%s", a.Answer.Run, failure)}
		case a.Answer.Phase == engine.Superseded:
			return true, hopeless{fmt.Errorf("run %d was superseded", a.Answer.Run)}
		case report.State == projections.Ended && a.mayEndTeardown():
			a.Answer.Phase = engine.Succeeded
			return true, nil
		case report.State == projections.Ended:
			return true, hopeless{fmt.Errorf("%s was deleted first", found.Instance.Ref)}
		case !known:
			return true, errors.New("so many requests have followed that this one's run can no longer be told; see `reckon history`")
		}
		return false, nil
	})
}
