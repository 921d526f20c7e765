package events

import "strings"

// maxLogLine leaves room in a status message for all that is put before it.
const maxLogLine = 400

// LogLine is the end of a container's log as a message quotes it: on one line.
func LogLine(log string) string {
	letters := []rune(strings.Join(strings.Fields(log), " "))
	if len(letters) > maxLogLine {
		return "…" + string(letters[len(letters)-maxLogLine:])
	}
	return string(letters)
}
