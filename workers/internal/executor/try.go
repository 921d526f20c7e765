package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
)

// maxRounds bounds the reads of one try on an object that keeps changing under it.
const maxRounds = 8

// errReadAgain means that the view of the object is too old, or may be, to act on.
var errReadAgain = errors.New("the object must be read again")

// try is one attempt at one command.
type try struct {
	*Executor
	order       Order
	command     events.Command
	confirm     Confirm
	cluster     kube.Cluster
	name        kube.Name
	kind        groupKind
	incarnation string

	// live is the latest view of the object. Unless fresh, it is the world's: redacted, and perhaps old.
	live  kube.Object
	fresh bool
	// mustConfirm means that the history must confirm the command before the next write, since the stamp alone may not show that it is late.
	mustConfirm bool
	// unowned means that an update must not add the owner reference that its command asks for.
	unowned bool
	// secrets are the values that no message may hold.
	secrets []string
	// copied is for the result of an apply: see [events.Result.Copied].
	copied map[string]string
	// rendered is the result of a render.
	rendered *events.Rendered
	// hookObjects are those that an earlier render has as hooks. If Helm made them, nothing on them shows their release.
	hookObjects []events.Ref
	// isPreview means that it is made for a person, whose permissions say nothing of Reckon's.
	isPreview bool
}

func (e *Executor) begin(order Order, confirm Confirm) *try {
	t := &try{
		Executor:    e,
		order:       order,
		command:     order.Command,
		confirm:     confirm,
		name:        kubenames.Of(order.Command.Object, order.Command.Version),
		kind:        kindOf(order.Command.Object),
		incarnation: order.Instance.Incarnation(),
	}
	if !order.Command.Traits().Replies {
		t.cluster = e.Cluster.As(order.Command.As)
	}
	if len(order.Live) > 0 {
		if live, err := kube.Parse(order.Live); err == nil && live.UID != "" {
			t.live = live
		}
	}
	return t
}

// retryOnConflict runs a verb on the world's copy of the object. Each time that the verb returns errReadAgain, it reads the object and runs the verb again.
func (t *try) retryOnConflict(ctx context.Context, verb func(context.Context) (Report, error)) Report {
	for range maxRounds {
		if err := t.distrustUndoneAdoption(ctx); err != nil {
			return t.explain(err)
		}
		report, err := verb(ctx)
		if err == nil {
			return report
		}
		if !errors.Is(err, errReadAgain) {
			return t.explain(err)
		}
		if err := t.read(ctx); err != nil {
			return t.explain(err)
		}
	}
	return t.withObject(delayed(events.ReasonUnavailable, "%s keeps changing", t.command.Object))
}

func (t *try) read(ctx context.Context) error {
	live, err := t.cluster.Get(ctx, t.name)
	if kube.Absent(err) {
		live, err = kube.Object{}, nil
	}
	if err != nil {
		return &requestError{verb: "get", err: err}
	}
	t.live, t.fresh, t.mustConfirm = live, true, true
	return nil
}

// finishWithoutWrite ends the try with a report. No precondition has checked that, so it first has the object read from the cluster.
func (t *try) finishWithoutWrite(report Report) (Report, error) {
	if !t.fresh {
		return Report{}, errReadAgain
	}
	return t.withObject(report), nil
}

// withObject adds the object to a report, if it was seen in this try.
func (t *try) withObject(report Report) Report {
	if !t.fresh {
		return report
	}
	object, err := t.Redactor.Redact(t.name.Kind, t.live)
	if err != nil {
		return delayed(events.ReasonUnavailable, "%v", err)
	}
	report.Object = object.Raw
	return report
}

// done reports an outcome for the incarnation's own object.
func (t *try) done(outcome events.Outcome) Report {
	return Report{Result: events.Result{Outcome: outcome, UID: t.live.UID}}
}

// write makes one guarded request, whose answer becomes the view.
func (t *try) write(ctx context.Context, verb string, request func() (kube.Object, error)) error {
	if err := t.mayWrite(ctx); err != nil {
		return err
	}
	object, err := request()
	switch {
	case err == nil:
		t.live, t.fresh = object, true
		return nil
	case preconditionFailed(err), t.live.Exists() && verb != "apply" && kube.Absent(err):
		return errReadAgain
	}
	return &requestError{verb: verb, effect: true, err: err}
}

// patch merges changes into the object as it was last seen, and into no other version.
func (t *try) patch(ctx context.Context, metadata, spec map[string]any) error {
	guarded := map[string]any{"uid": t.live.UID, "resourceVersion": t.live.ResourceVersion}
	maps.Copy(guarded, metadata)
	changes := map[string]any{"metadata": guarded}
	if spec != nil {
		changes["spec"] = spec
	}
	body := kube.Encode(changes)
	err := t.write(ctx, "patch", func() (kube.Object, error) {
		return t.cluster.Patch(ctx, t.name, kube.Patch{Merge: true, Body: body})
	})
	if err == nil && t.live.Terminating() && len(t.live.Finalizers) == 0 {
		// The answer to the removal of the last finalizer shows an object that is gone.
		t.live = kube.Object{}
	}
	return err
}

func delayed(reason events.Reason, format string, args ...any) Report {
	return Report{Result: events.Result{Outcome: events.Delayed, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

func failed(reason events.Reason, format string, args ...any) Report {
	return Report{Result: events.Result{Outcome: events.Failed, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}
