package store_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

const largeValue = 900_000

// noise is a JSON string of random bytes in base64, which is as incompressible as JSON gets.
func noise(seed byte, size int) string {
	data := make([]byte, size*3/4)
	must(rand.NewChaCha8([32]byte{seed}).Read(data))
	return `"` + base64.StdEncoding.EncodeToString(data) + `"`
}

// settings is a JSON string that holds a configuration file.
func settings(size int) string {
	random, words := rand.New(rand.NewPCG(1, 1)), strings.Fields("server listen timeout route backend retry limit zone cache header path weight")
	var text strings.Builder
	for text.Len() < size {
		fmt.Fprintf(&text, `%s_%s = \"%s-%d\"\n`, words[random.IntN(12)], words[random.IntN(12)], words[random.IntN(12)], random.IntN(10_000))
	}
	return `"` + text.String() + `"`
}

// rules is a JSON list of many small objects.
func rules(size int) string {
	random := rand.New(rand.NewPCG(1, 1))
	var items []string
	for length := 0; length < size; length += len(items[len(items)-1]) + 1 {
		items = append(items, fmt.Sprintf(`{"host":"host-%d.example.com","port":%d}`, random.IntN(1_000_000), random.IntN(65_536)))
	}
	return "[" + strings.Join(items, ",") + "]"
}

// edited changes one digit in the middle of a value.
func edited(value string) string {
	middle := len(value) / 2
	at := middle + strings.IndexAny(value[middle:], "12345678")
	return value[:at] + string(value[at]+1) + value[at+1:]
}

// largeInstance stores what Reckon does for an instance that copies a value from its spec to a child.
type largeInstance struct {
	t       testing.TB
	conn    *nats.Conn
	store   *store.Store
	head    uint64
	records int64
	version uint64
}

func newLargeInstance(t testing.TB) *largeInstance {
	conn := bustest.Start(t).Connect()
	// With room for every version, what the stream holds is what was written to it.
	return &largeInstance{t: t, conn: conn, store: open(t, conn, store.Options{ObservationVersions: 1000})}
}

func (l *largeInstance) append(next events.Record) {
	l.records++
	next.ID, next.Position = record(0).ID, l.records
	l.head = must(l.store.Append(l.t.Context(), history("shop", "large"), l.head, next))
}

func (l *largeInstance) observe(name, field, body string) {
	l.version++
	observation := seen(things, name, l.version)
	observation.Object = fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"},%q:%s,"status":{"version":%[1]d}}`, l.version, field, body)
	must(l.store.Publish(l.t.Context(), observation))
}

// run takes the instance through one change, with a snapshot after it, and returns by how much each stream grew.
func (l *largeInstance) run(note, value string) (history, observations uint64) {
	size := func(stream string) uint64 { return streamInfo(l.t, l.conn, stream).State.Bytes }
	history, observations = size("RECKON_HISTORY"), size("RECKON_OBSERVATIONS")
	spec := fmt.Sprintf(`{"note":%q,"value":%s}`, note, value)
	inputs := events.Inputs{Self: json.RawMessage(`{"spec":` + spec + `}`)}.Hashed()
	desired := events.Desired{Manifest: json.RawMessage(`{"kind":"ConfigMap","data":` + spec + `}`)}

	l.observe("large", "spec", spec)
	l.append(events.Record{
		Facts:     events.List{events.InputsChanged{Inputs: inputs}},
		Decisions: events.List{events.CommandIssued{Command: events.Command{Number: l.records, Desired: &desired}}},
	})
	l.observe("child", "data", spec)
	l.append(events.Record{})
	l.observe("large", "spec", spec)
	l.append(events.Record{Snapshot: must(json.Marshal([]any{inputs, desired}))})
	return size("RECKON_HISTORY") - history, size("RECKON_OBSERVATIONS") - observations
}

var largeValues = []struct {
	name string
	make func() string
	// These are the most that either stream may grow by, for the first run and for an edit beside the value and inside it.
	first, beside, inside uint64
}{
	{"noise", func() string { return noise(1, largeValue) }, 1_400_000, 12_000, 80_000},
	{"text", func() string { return settings(largeValue) }, 500_000, 12_000, 30_000},
	{"list", func() string { return rules(largeValue) }, 500_000, 60_000, 70_000},
}

func TestAnEditStoresLittleOfALargeValue(t *testing.T) {
	t.Parallel()
	for _, c := range largeValues {
		instance, value := newLargeInstance(t), c.make()
		atMost := func(what, note, value string, limit uint64) {
			history, observations := instance.run(note, value)
			t.Logf("%s, %s: %d bytes of history, %d of observations", c.name, what, history, observations)
			if max(history, observations) > limit {
				t.Errorf("that is over %d", limit)
			}
		}
		atMost("the first run", "a", value, c.first)
		atMost("an edit beside the value", "b", value, c.beside)
		atMost("an edit inside it", "b", edited(value), c.inside)
		atMost("an insertion", "b", strings.Replace(edited(value), "1", "111", 1), c.inside)
	}
}

func BenchmarkEdit(b *testing.B) {
	for _, c := range largeValues {
		b.Run(c.name, func(b *testing.B) {
			instance, value := newLargeInstance(b), c.make()
			instance.run("", value)
			var history, observations uint64
			for i := 0; b.Loop(); i++ {
				// Each edit is in another place, since pieces differ in size.
				from := i * 7919 * 13 % (len(value) / 2)
				value = value[:from] + edited(value[from:from+len(value)/2]) + value[from+len(value)/2:]
				moreHistory, moreObservations := instance.run("", value)
				history, observations = history+moreHistory, observations+moreObservations
			}
			b.ReportMetric(float64(history)/float64(b.N), "history-B/op")
			b.ReportMetric(float64(observations)/float64(b.N), "observations-B/op")
		})
	}
}
