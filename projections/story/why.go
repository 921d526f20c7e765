package story

import (
	"slices"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/projections"
)

// Point is one line of an outline.
type Point struct {
	Depth int
	Text  string
	Tone  Tone
}

// Why lays out an answer as an outline. What to do next is a Heading, level with the cause that it removes.
func Why(answer projections.Cause, now time.Time) []Point {
	points := outline(answer, 0)
	if !answer.Since.IsZero() {
		points[0].Text += " (" + Duration(now.Sub(answer.Since).Truncate(time.Second)) + ")"
	}
	return points
}

func outline(cause projections.Cause, depth int) []Point {
	tones := map[projections.State]Tone{
		projections.Ready: Good, projections.Stalled: Bad, projections.Degraded: Bad,
		projections.Reconciling: Pending, projections.Deleting: Pending, projections.Suspended: Pending,
	}
	if len(cause.Attention) > 0 {
		tones[projections.Ready] = Pending
	}
	points := []Point{{depth, cause.Text, tones[cause.State]}}
	for _, line := range cause.Lines {
		points = append(points, Point{depth + 1, "| " + line, Plain})
	}
	for _, inner := range cause.Causes {
		points = append(points, outline(inner, depth+1)...)
	}
	next := slices.Clone(cause.Next)
	if cause.Advice != "" {
		next = slices.Insert(next, 0, cause.Advice)
	}
	if len(next) > 0 {
		points = append(points, Point{max(depth, 1), "next: " + strings.Join(next, ", or "), Heading})
	}
	return points
}
