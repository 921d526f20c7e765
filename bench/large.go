package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/bench/internal/stats"
)

const (
	storedByCreation = " stored by the creation, kB"
	storedByEdit     = " stored by an edit, kB"
	keptByEdit       = " kept after an edit, kB more"
)

var (
	largeKind = lab.Kind{Group: trio.Group, Name: "Large"}

	// streams are the names of Reckon's streams, and what the rows call them.
	streams = []struct{ name, row string }{{"RECKON_HISTORY", "history"}, {"RECKON_OBSERVATIONS", "observations"}}
)

// largeCase is one column. Each has a payload of its own, so that none is stored already.
type largeCase struct {
	column  string
	payload func(random *rand.Rand, size int) string
	inside  bool
}

var largeCases = []largeCase{
	{"text, edit beside", ordinaryText, false}, {"text, edit inside", ordinaryText, true},
	{"random, edit beside", randomText, false}, {"random, edit inside", randomText, true},
}

// scales weigh what a change to a Large stores.
type scales struct {
	jetStream jetstream.JetStream
	meters    []lab.Meter
	section   *report.Section
}

func (b *bench) large(ctx context.Context) error {
	section := &report.Section{Measure: "large", Title: fmt.Sprintf("a one-byte edit of a spec with a field of %d bytes; median and range of %d edits", b.specBytes, b.edits)}
	err := b.WithStreams(ctx, func(ctx context.Context, reckon *lab.Reckon, jetStream jetstream.JetStream) error {
		driver, err := b.driveWorkflow(ctx, largeKind, workflowHead(largeKind, "{value: string, payload: string}")+trioResources(""), lab.Unaudited)
		if err != nil {
			return err
		}
		defer driver.Close()
		s := scales{jetStream, append([]lab.Meter{reckon.Meter}, b.Meters()...), section}
		names := lab.Names("large", len(largeCases))
		for i, c := range largeCases {
			b.Logf("large: %s", c.column)
			if err := b.editLarge(ctx, s, driver, names[i], c, rand.New(rand.NewPCG(uint64(i), 0))); err != nil {
				return err
			}
		}
		_, err = driver.Delete(ctx, names...)
		return err
	})
	if err != nil {
		return err
	}
	for _, stream := range streams {
		most := 0.0
		for _, column := range section.Columns {
			most = max(most, stats.Median(section.Samples(stream.row+storedByEdit, column)))
		}
		section.Judge(stream.row+storedByEdit+", in the worst case", most, report.Unbounded, 0, "")
	}
	section.Notef("An edit beside the large field changes a byte of a small one, which three ConfigMaps hold. An edit inside it inserts a byte. No child holds the large field.")
	section.Notef("Stored is the size of the new messages. Kept is the stream's growth, after the messages that it let go of.")
	return b.publish(section)
}

func (b *bench) editLarge(ctx context.Context, s scales, driver *lab.Driver, name string, c largeCase, random *rand.Rand) error {
	payload := c.payload(random, b.specBytes)
	driver.Spec = map[string]any{"payload": payload}
	s.section.Add("the field under gzip, kB", c.column, float64(gzipSize(payload))/kilobyte)
	err := s.weigh(ctx, c.column, storedByCreation, func() error {
		_, err := driver.Create(ctx, name)
		return err
	})
	for edit := 0; edit < b.edits && err == nil; edit++ {
		field, value := "value", fmt.Sprint("firs", edit%10)
		if c.inside {
			at := random.IntN(len(payload))
			payload = payload[:at] + "x" + payload[at:]
			field, value = "payload", payload
		}
		err = s.weigh(ctx, c.column, storedByEdit, func() error {
			_, err := driver.EditField(ctx, field, value, name)
			return err
		})
	}
	return err
}

func (s scales) weigh(ctx context.Context, column, row string, change func() error) error {
	before, err := s.settled(ctx)
	if err != nil {
		return err
	}
	if err := change(); err != nil {
		return err
	}
	after, err := s.settled(ctx)
	if err != nil {
		return err
	}
	for i, named := range streams {
		stream, err := s.jetStream.Stream(ctx, named.name)
		if err != nil {
			return err
		}
		stored, missing, err := lab.Stored(ctx, stream, before[i].last, after[i].last)
		if err != nil {
			return err
		}
		if missing > 0 {
			s.section.Notef("%s: %d messages of the %s had gone before they could be counted.", column, missing, named.row)
		}
		s.section.Add(named.row+row, column, float64(stored)/kilobyte)
		if row == storedByEdit {
			s.section.Add(named.row+keptByEdit, column, (float64(after[i].bytes)-float64(before[i].bytes))/kilobyte)
		}
	}
	return nil
}

type streamState struct{ last, bytes uint64 }

// settled gives the streams' states once they have stayed the same while every process was quiet.
func (s scales) settled(ctx context.Context) ([]streamState, error) {
	var last []streamState
	for {
		var now []streamState
		for _, named := range streams {
			stream, err := s.jetStream.Stream(ctx, named.name)
			if err != nil {
				return nil, err
			}
			state := stream.CachedInfo().State
			now = append(now, streamState{state.LastSeq, state.Bytes})
		}
		if slices.Equal(now, last) {
			return now, nil
		}
		if err := lab.Quiet(ctx, s.meters...); err != nil {
			return nil, err
		}
		last = now
	}
}

// ordinaryText is lines of made-up words, some far commoner than others, so that it compresses about as prose does.
func ordinaryText(random *rand.Rand, size int) string {
	const letters, wordsInLine = "eeeeeetttttaaaaooooiiiinnnnsssshhhrrrddllccuummwfgypbvk", 12
	words := make([]string, 20_000)
	for i := range words {
		for range 2 + random.IntN(8) {
			words[i] += string(letters[random.IntN(len(letters))])
		}
	}
	rank := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1))
	var text strings.Builder
	for text.Len() < size {
		for range wordsInLine - 1 {
			text.WriteString(words[rank.Uint64()] + " ")
		}
		text.WriteString(words[rank.Uint64()] + "\n")
	}
	return text.String()[:size]
}

// randomText is in base64, as an archive or a key would be in a spec.
func randomText(random *rand.Rand, size int) string {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return base64.StdEncoding.EncodeToString(data)[:size]
}

func gzipSize(text string) int {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	// Neither can fail on a buffer.
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return packed.Len()
}
