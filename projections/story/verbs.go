package story

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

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

// ownReplies is the same for the commands that reply, when they have returned.
var ownReplies = map[events.Verb]func(events.Command, events.Result) Line{
	events.VerbQuery: func(command events.Command, _ events.Result) Line {
		return detail("read the pods of %s", command.Subject())
	},
	events.VerbExec: func(command events.Command, result events.Result) Line {
		words, _ := json.Marshal(strings.Join(cmp.Or(command.Exec, &events.Exec{}).Command, " ")) // Text always encodes.
		line := say(Plain, "%s ran %s", command.Subject(), quote(words))
		if string(result.Output) != `""` {
			line = line.with(": ", quote(result.Output))
		}
		return line.with("; its output is unknown: ", result.Message)
	},
	events.VerbEvict: func(command events.Command, result events.Result) Line {
		switch before, after := cmp.Or(command.Eviction, &events.Eviction{}), cmp.Or(result.Eviction, &events.Eviction{}); {
		case after.Replaced && !after.Evicted:
			return say(Plain, "%s has gone since it was listed, and needs no restart", command.Subject())
		case after.Replaced:
			return say(Plain, "%s has been replaced", command.Subject())
		case after.Ready:
			return detail("%s has a successor that is ready", command.Subject())
		case after.Evicted && !before.Evicted:
			return say(Plain, "%s was evicted", command.Subject())
		case after.Evicted:
			return detail("%s is followed by one of %s", command.Subject(), list(after.Successors))
		default:
			return detail("%s has the UID %s", command.Subject(), after.UID)
		}
	},
}
