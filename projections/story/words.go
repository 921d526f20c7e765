package story

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// maxQuoted bounds the values and lists that a line repeats.
const (
	maxQuoted = 120
	maxListed = 5
)

func say(tone Tone, format string, args ...any) Line {
	return Line{Tone: tone, Text: fmt.Sprintf(format, args...)}
}

func detail(format string, args ...any) Line { return say(Plain, format, args...).detailIf(true) }

func (l Line) detailIf(noise bool) Line {
	l.Detail = l.Detail || noise
	return l
}

func (l Line) in(run int, step string) Line {
	l.Run, l.Step = run, step
	return l
}

// with adds text after a separator, unless there is none.
func (l Line) with(separator, text string) Line {
	if text != "" {
		l.Text += separator + text
	}
	return l
}

func (l Line) because(problem events.Problem) Line {
	return l.with(": ", cmp.Or(problem.Message, string(problem.Reason)))
}

func quote(value []byte) string {
	text := []rune(string(value))
	switch {
	case string(value) == "null":
		return ""
	case len(text) > maxQuoted:
		return string(text[:maxQuoted]) + "…"
	}
	return string(text)
}

// quoteOutput shows of an HTTP response only the status and the body, since its headers would fill the line.
func quoteOutput(output []byte) string {
	var response struct {
		Status  int               `json:"status"`
		Headers map[string]string `json:"headers"`
		Body    json.RawMessage   `json:"body"`
	}
	if json.Unmarshal(output, &response) != nil || response.Status == 0 || response.Headers == nil || response.Body == nil {
		return quote(output)
	}
	return fmt.Sprint(response.Status, " ", quote(response.Body))
}

func list(items []string) string {
	if len(items) > maxListed {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:maxListed], ", "), len(items)-maxListed)
	}
	return strings.Join(items, ", ")
}

// Duration is a length of time to the precision that a reader cares about.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd%dh", d/day, d%day/time.Hour)
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return max(d, 0).Round(time.Millisecond).String()
}

func (s scene) since(start time.Time) string {
	if start.IsZero() || !s.record.Time.After(start) {
		return ""
	}
	return Duration(s.record.Time.Sub(start))
}
