package events

// EventsByName is the table of stored names.
var EventsByName = eventsByName
