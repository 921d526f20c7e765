package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// This file turns a request command's arguments into the instances to ask.

// choice is what the arguments say: a kind or some names, and the plan or step.
type choice struct {
	kind    string
	names   []string
	operand string
}

// parseChoice contacts nothing. Operand is as in [requestKind].
func (r *requester) parseChoice(args []string, operand string) (chosen choice, err error) {
	selects := r.all || r.selectors.given()
	switch {
	case slices.Contains(args, ""):
		return chosen, errors.New("an argument is empty; if it comes from a shell variable, that is not set")
	case len(args) == 0 && selects:
		return chosen, errors.New("missing KIND")
	case len(args) == 0:
		return chosen, errors.New("missing KIND/NAME")
	case selects && strings.Contains(args[0], "/"):
		return chosen, errors.New("give names, or a kind with -l, --state, --reason or --all, but not both")
	case r.all && r.selectors.given():
		return chosen, errors.New("--all means every instance of the kind; leave it out with -l, --state or --reason")
	case !selects && !strings.Contains(args[0], "/"):
		return chosen, fmt.Errorf("%q does not name an instance: write KIND/NAME, or choose among a kind's instances with -l, --state, --reason or --all", args[0])
	}
	last := len(args) - 1
	// A step in a group has slashes too. One with a single slash is told from a name once the kinds are known.
	if operand != "" && last > 0 && (strings.Count(args[last], "/") != 1 || selects && operand != "PLAN") {
		chosen.operand, args = args[last], args[:last]
	}
	switch {
	case selects && len(args) > 1:
		return chosen, fmt.Errorf("unexpected argument %q", args[1])
	case operand == "PLAN" && chosen.operand == "":
		return chosen, errors.New("missing PLAN")
	case selects:
		chosen.kind = args[0]
		return chosen, nil
	}
	for _, name := range args {
		if !strings.Contains(name, "/") {
			return chosen, fmt.Errorf("unexpected argument %q", name)
		}
		if _, _, err := inspect.ParseName(name); err != nil {
			return chosen, err
		}
	}
	chosen.names = args
	return chosen, nil
}

// takeStep takes a last argument such as member/3 for a step, unless it starts with a kind.
func (c choice) takeStep(ctx context.Context, in *inspect.Installation) choice {
	last := len(c.names) - 1
	if c.operand != "" || last < 1 {
		return c
	}
	if kind, _, _ := strings.Cut(c.names[last], "/"); in.IsKind(ctx, kind) {
		return c
	}
	return choice{names: c.names[:last], operand: c.names[last]}
}

func (c choice) isOne() bool { return len(c.names) == 1 }

// An errand is the request to one of many.
type errand struct {
	// kind is as typed, and name is how the result calls the instance until that is found.
	kind, name string
	// ask writes the request, and says what it is aimed at. The instance is set once it has been found.
	ask func(context.Context, *inspect.Installation) (instance events.Instance, aim string, asked *inspect.Asked, err error)
}

// errandsByName leave it to the worker to say whether each instance has anything to act on.
func (r *requester) errandsByName(names []string) ([]errand, error) {
	var errands []errand
	once := &firstTime{}
	for _, name := range names {
		query, err := r.query(name)
		if err != nil {
			return nil, err
		}
		errands = append(errands, errand{query.Kind, name, func(ctx context.Context, in *inspect.Installation) (events.Instance, string, *inspect.Asked, error) {
			return r.askByName(ctx, in, query, once)
		}})
	}
	return errands, nil
}

func (r *requester) askByName(ctx context.Context, in *inspect.Installation, query inspect.Query, once *firstTime) (instance events.Instance, aim string, asked *inspect.Asked, err error) {
	err = onFound(ctx, in, query, func(_ *inspect.Installation, found inspect.Found) (err error) {
		instance, aim = found.Instance, "it shows nothing to "+string(r.request.Action)
		if err := once.note(instance); err != nil {
			return err
		}
		if seen, applies := inspect.AimOf(in.Report(ctx, found), r.request); applies {
			aim = seen.String()
		}
		asked, err = in.Ask(ctx, found, r.request)
		return err
	}, func(_ *inspect.Installation, found inspect.FoundWorkflow) (err error) {
		instance, aim = found.Workflow, found.Report().Brief()
		if err := once.note(instance); err != nil {
			return err
		}
		asked, err = in.AskWorkflow(ctx, found, r.request)
		return err
	})
	return instance, aim, asked, err
}

// errandsBySelectors are for the chosen instances that have something to act on. Chosen counts the others too.
func (r *requester) errandsBySelectors(ctx context.Context, in *inspect.Installation, kind string) (errands []errand, chosen int, err error) {
	namespace, err := r.kube.chosenNamespace()
	if err != nil {
		return nil, 0, err
	}
	listing, reports, err := r.selectors.list(ctx, in, inspect.Selection{Kind: kind, Namespace: namespace, Workflow: r.workflow})
	switch {
	case err != nil:
		return nil, 0, err
	case len(listing.Warnings) > 0:
		return nil, 0, errors.Join(listing.Warnings...)
	case len(listing.Reports()) == 0 && r.selectors.labels != nil:
		return nil, 0, fmt.Errorf("no instance of %s%s has the labels %s", kind, inNamespace(namespace), r.selectors.labels)
	case len(listing.Reports()) == 0:
		return nil, 0, fmt.Errorf("there is no instance of %s%s", kind, inNamespace(namespace))
	}
	if err := inspect.CheckStep(r.request, reports); err != nil {
		return nil, 0, judged(err)
	}
	var aims []inspect.Aim
	for _, report := range reports {
		aim, applies := inspect.AimOf(report, r.request)
		if !applies {
			continue
		}
		aims = append(aims, aim)
		errands = append(errands, errand{report.KindName(), report.Instance.String(), func(ctx context.Context, in *inspect.Installation) (events.Instance, string, *inspect.Asked, error) {
			asked, err := r.askAsListed(ctx, in, report, aim)
			return report.Instance, aim.String(), asked, err
		}})
	}
	return errands, len(reports), inspect.CheckAlike(r.request, aims)
}

func inNamespace(namespace string) string {
	if namespace == "" {
		return ""
	}
	return " in namespace " + namespace
}

// askAsListed asks only an instance that is still as it was chosen, and confines the request to what was seen.
func (r *requester) askAsListed(ctx context.Context, in *inspect.Installation, listed inspect.Report, aim inspect.Aim) (*inspect.Asked, error) {
	found, exists, err := in.FindAgain(ctx, listed)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, notAsked(resultChanged, "it was deleted or replaced after it was listed")
	}
	report := in.Report(ctx, found)
	present, applies := inspect.AimOf(report, r.request)
	switch selector := r.selectors.labels; {
	case selector != nil && !selector.Matches(labels.Set(found.Object.Labels)):
		return nil, notAsked(resultChanged, "its labels changed after it was listed")
	case !r.selectors.filter.Allows(report) || !applies || present.Place != aim.Place:
		return nil, notAsked(resultChanged, "it changed after it was listed, and is now %s: %s", report.State, report.Message)
	case r.request.Action == events.ActionApprove && present.GivesUpData:
		command := fmt.Sprintf("reckon approve %s --run %d", typedName(found.Instance.Ref), aim.Run)
		if found.Instance.Namespace != "" {
			command += " -n " + found.Instance.Namespace
		}
		return nil, notAsked(resultNotAsked, "%s; data is given up only by name: %s", present, command)
	}
	return in.Ask(ctx, found, aim.Confine(r.request))
}
