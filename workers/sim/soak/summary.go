package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/workers/sim"
)

// particulars are the parts of a message that differ between seeds with one cause: names, numbers and how long it took.
var particulars = regexp.MustCompile(`(failed \d+ times|timed out after \w+): |\w+/[\w.-]+|\b[a-z-]*\d[\w-]*`)

// longestKind cuts off the records that some messages quote.
const longestKind = 160

func kindOf(failure sim.Failure) string {
	message := particulars.ReplaceAllStringFunc(firstLine(failure.Message), func(part string) string {
		if strings.HasSuffix(part, ": ") {
			return ""
		}
		return "*"
	})
	return fmt.Sprintf("%s: %.*s", failure.Guarantee, longestKind, message)
}

// summary lists the seeds of each kind of failure.
func summary(failures []sim.Failure) string {
	seeds := map[string][]uint64{}
	for _, failure := range failures {
		kind := kindOf(failure)
		seeds[kind] = append(seeds[kind], failure.Seed)
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(seeds)) {
		fmt.Fprintf(&text, "%s\n  %d\n", kind, seeds[kind])
	}
	return text.String()
}
