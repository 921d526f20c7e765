package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/bench/internal/lab"
	"github.com/reckon-dev/reckon/bench/internal/report"
	"github.com/reckon-dev/reckon/bench/internal/stats"
	"github.com/reckon-dev/reckon/events/bus"
)

const (
	// A run's start and its three results are a record each.
	recordsInRun = 4

	ofRuns, ofAppends = "runs", "raw appends"
	engineRate        = "a second"
	recordSize        = "bytes stored for a record"
)

// engine compares runs on a cluster that answers at once with what JetStream alone can do on this disk.
func (b *bench) engine(ctx context.Context) error {
	section := &report.Section{
		Measure: "engine",
		Title:   fmt.Sprintf("%d new Trios through bridge, worker, executor and store, on a cluster in memory; median and range of %d rounds", b.engineRuns, b.rounds),
	}
	// The warm-up also finds the size of a record.
	var warmUp report.Table
	if err := b.withJetStream(ctx, func(conn *nats.Conn) error { return b.timeRuns(ctx, conn, &warmUp, b.engineRuns/4+1) }); err != nil {
		return err
	}
	size := int(warmUp.Samples(recordSize, ofRuns)[0])
	sides := []func(*nats.Conn) error{
		func(conn *nats.Conn) error { return b.timeRuns(ctx, conn, &section.Table, b.engineRuns) },
		func(conn *nats.Conn) error { return timeAppends(ctx, conn, &section.Table, b.engineRuns, size) },
	}
	for round := range b.rounds {
		b.Logf("round %d: engine", round+1)
		for _, i := range stats.Order(len(sides), round) {
			if err := b.withJetStream(ctx, sides[i]); err != nil {
				return err
			}
		}
	}
	ratio := stats.Estimate(stats.Ratios(section.Samples(engineRate, ofRuns), section.Samples(engineRate, ofAppends)))
	section.Judge("runs a second, over a quarter of the raw appends", ratio.Median*recordsInRun, report.AtLeast, 0.5,
		fmt.Sprintf("%.2f to %.2f", ratio.Low*recordsInRun, ratio.High*recordsInRun))
	return b.publish(section)
}

// withJetStream gives do the server that "reckon serve" embeds, with no data.
func (b *bench) withJetStream(ctx context.Context, do func(*nats.Conn) error) error {
	dir, err := b.NewDir()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // The lab removes what is left.
	server, err := bus.Embed(ctx, bus.EmbedOptions{DataDir: dir})
	if err != nil {
		return err
	}
	defer server.Close()
	runtime.GC()
	return do(server.Conn())
}

// timeSelf adds the rate of work that this process does, and its cost.
func timeSelf(table *report.Table, column string, count int, do func() error) (took time.Duration, err error) {
	spent, err := lab.Spend([]lab.Meter{lab.Self()}, func() error {
		began := time.Now()
		defer func() { took = time.Since(began) }()
		return do()
	})
	if err == nil {
		table.Add(engineRate, column, perSecond(count, took))
		table.Add("processor ms each", column, millisecondsEach(spent[0], count))
	}
	return took, err
}

const (
	appenders = 64
	// framing is about what JetStream stores beside a payload here: its own fields, the subject and the guard.
	framing = 110
)

// timeAppends writes as many guarded messages as the runs would, with nothing of Reckon's in between.
func timeAppends(ctx context.Context, conn *nats.Conn, table *report.Table, runs, storedSize int) error {
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "RAW", Subjects: []string{"raw.*"}, Storage: jetstream.FileStorage})
	if err != nil {
		return err
	}
	payload := make([]byte, max(1, storedSize-framing))
	_, _ = rand.Read(payload) // It never fails.
	_, err = timeSelf(table, ofAppends, runs*recordsInRun, func() error {
		return lab.Each(ctx, appenders, runs, func(ctx context.Context, run int) error {
			subject, last := fmt.Sprintf("raw.%07d", run), uint64(0)
			for range recordsInRun {
				ack, err := js.Publish(ctx, subject, payload, jetstream.WithExpectLastSequencePerSubject(last))
				if err != nil {
					return err
				}
				last = ack.Sequence
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	info, err := stream.Info(ctx)
	if err == nil {
		table.Add(recordSize, ofAppends, float64(info.State.Bytes)/float64(info.State.Msgs))
	}
	return err
}
