package story

import "github.com/reckon-dev/reckon/events"

// ownWords tells the results of the verbs for which the object and the outcome would not say enough.
// A verb needs no row, and a row may give no line.
var ownWords = map[events.Verb]func(events.Command, events.Outcome) Line{
	events.VerbRelease: func(command events.Command, _ events.Outcome) Line { return detail("%s released", command.Object) },
	events.VerbStart:   func(command events.Command, _ events.Outcome) Line { return say(Plain, "%s started", command.Object) },
	events.VerbStop: func(command events.Command, outcome events.Outcome) Line {
		if outcome == events.Configured {
			return say(Plain, "%s is being stopped", command.Object)
		}
		return say(Plain, "%s has started after all, and is left to finish", command.Object)
	},
	events.VerbUnblock: func(command events.Command, outcome events.Outcome) Line {
		if outcome != events.Configured || command.Pod == nil {
			return Line{}
		}
		return say(Plain, "pod %s was deleted, as it blocked the roll of %s", command.Pod.Name, command.Object)
	},
}
