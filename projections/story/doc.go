// Package story tells a history in short, plain lines for people.
//
// A [Narrator] takes records in order and gives one [Line] for each event.
// [Concise] leaves out the bookkeeping. The text quotes what users and other
// controllers wrote, so escape it for the terminal or page that shows it.
package story
