package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/inspect"
)

// selectorFlags choose instances by their labels and by how they stand.
type selectorFlags struct {
	cmd             *cobra.Command
	selector        string
	states, reasons []string

	// labels is nil if any will do. The filter has its reasons only after [selectorFlags.list].
	labels labels.Selector
	filter inspect.Filter
}

// addSelectorFlags adds -l, --state and --reason.
func addSelectorFlags(cmd *cobra.Command) *selectorFlags {
	f := &selectorFlags{cmd: cmd}
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "only the instances whose labels match this `selector`, such as team=shop,tier!=test")
	cmd.Flags().StringArrayVar(&f.states, "state", nil, "only the instances in this `state`, such as Stalled, or in any of several with commas between them")
	cmd.Flags().StringArrayVar(&f.reasons, "reason", nil, "only the instances with this `reason`, such as JobFailed, or with any of several")
	completeFlag(cmd, "state", texts(inspect.States())...)
	completeFlag(cmd, "reason", texts(inspect.Reasons())...)
	return f
}

func texts[Word ~string](words []Word) []string {
	all := make([]string, len(words))
	for i, word := range words {
		all[i] = string(word)
	}
	return all
}

func (f *selectorFlags) given() bool {
	return slices.ContainsFunc([]string{"selector", "state", "reason"}, f.cmd.Flags().Changed)
}

// parse checks all that needs no cluster.
func (f *selectorFlags) parse() (err error) {
	f.states, err = splitWords("state", f.states)
	if err != nil {
		return err
	}
	f.reasons, err = splitWords("reason", f.reasons)
	if err != nil {
		return err
	}
	f.filter.States, err = inspect.ParseStates(f.states)
	if err != nil {
		return fmt.Errorf("--state: %w", err)
	}
	if f.selector == "" {
		return nil
	}
	f.labels, err = labels.Parse(f.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	return nil
}

func splitWords(flag string, values []string) (words []string, err error) {
	for _, value := range values {
		words = append(words, strings.Split(value, ",")...)
	}
	if slices.ContainsFunc(words, func(word string) bool { return strings.TrimSpace(word) == "" }) {
		return nil, emptyFlag(flag)
	}
	return words, nil
}

func emptyFlag(name string) error {
	return fmt.Errorf("--%s is empty; if it comes from a shell variable, that is not set", name)
}

// refuseEmpty is for a choice that something will be done to. An unset shell variable would widen it, or move it elsewhere.
func (f *selectorFlags) refuseEmpty() error {
	for _, name := range []string{"selector", "namespace", "workflow", "context", "kubeconfig"} {
		if flag := f.cmd.Flags().Lookup(name); flag.Changed && strings.TrimSpace(flag.Value.String()) == "" {
			return emptyFlag(name)
		}
	}
	if f.labels == nil {
		return nil
	}
	requirements, _ := f.labels.Requirements()
	for _, requirement := range requirements {
		excludes := requirement.Operator() == selection.NotEquals || requirement.Operator() == selection.NotIn
		if excludes && requirement.Values().Has("") {
			return fmt.Errorf("--selector leaves out an empty value of %s, and so matches nearly everything; if that comes from a shell variable, it is not set", requirement.Key())
		}
	}
	return nil
}

// list returns all that the labels choose, and those of them that the states and reasons allow.
func (f *selectorFlags) list(ctx context.Context, in *inspect.Installation, chosen inspect.Selection) (listing *inspect.Listing, allowed []inspect.Report, err error) {
	chosen.Labels = f.labels
	listing, err = in.List(ctx, chosen)
	if err != nil {
		return nil, nil, err
	}
	reports := listing.Reports()
	f.filter.Reasons, err = inspect.ParseReasons(f.reasons, reports)
	if err != nil {
		return nil, nil, fmt.Errorf("--reason: %w", err)
	}
	return listing, slices.DeleteFunc(reports, func(report inspect.Report) bool { return !f.filter.Allows(report) }), nil
}

func (f *selectorFlags) wantsEnded() bool { return slices.Contains(f.filter.States, projections.Ended) }
