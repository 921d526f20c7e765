package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// longestDiffLine is how many characters of a line are shown, and beforeChange how many of them precede its first change.
	longestDiffLine = 200
	beforeChange    = 40
)

// shortenHunks cuts the long lines of a unified diff. Of a line that replaces another, it keeps the part where the two begin to differ.
func shortenHunks(hunks string) string {
	lines := slices.Collect(strings.Lines(hunks))
	counterparts := counterpartsOf(lines)
	var shortened strings.Builder
	for i, line := range lines {
		text := []rune(strings.TrimSuffix(line[1:], "\n"))
		if len(text) <= longestDiffLine {
			shortened.WriteString(line)
			continue
		}
		start := max(0, min(commonLength(text, []rune(counterparts[i]))-beforeChange, len(text)-longestDiffLine))
		shown := string(text[start : start+longestDiffLine])
		if start > 0 {
			// The start has the indentation and the key.
			head := min(start, beforeChange)
			shown = string(text[:head]) + gap(start-head) + shown
		}
		fmt.Fprintf(&shortened, "%c%s%s\n", line[0], shown, gap(len(text)-start-longestDiffLine))
	}
	return shortened.String()
}

func gap(characters int) string {
	if characters == 0 {
		return ""
	}
	return fmt.Sprintf("[… %d more …]", characters)
}

// counterpartsOf pairs the removed lines with the added ones that follow them, in order. It gives the other's text for each.
func counterpartsOf(lines []string) map[int]string {
	counterparts := map[int]string{}
	var removed []int
	for i, line := range lines {
		switch {
		case line[0] == '-':
			removed = append(removed, i)
		case line[0] == '+' && len(removed) > 0:
			counterparts[i], counterparts[removed[0]] = lines[removed[0]][1:], line[1:]
			removed = removed[1:]
		default:
			removed = nil
		}
	}
	return counterparts
}

func commonLength(a, b []rune) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}
