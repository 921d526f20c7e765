package lab

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestEachResyncIsReadFromTheLogOnce(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	reckon, logger := &Reckon{Process: &Process{log: log.Name()}}, slog.New(slog.NewTextHandler(log, nil))
	began := time.Now().Truncate(time.Millisecond)
	write := func(text string) func() { return func() { _, _ = log.WriteString(text) } }
	for i, step := range []struct {
		do   func()
		want int
	}{
		{func() { logger.Info("a run ended") }, 0},
		{func() { logger.Info("resyncing") }, 1},
		{func() {}, 1},
		{write("time=" + began.Format(time.RFC3339Nano) + " level=INFO msg=resy"), 1},
		{write("ncing\n"), 2},
	} {
		step.do()
		resyncs, err := reckon.Resyncs()
		if err != nil || len(resyncs) != step.want || step.want > 0 && resyncs[step.want-1].Before(began) {
			t.Fatalf("step %d: %v, %v", i, resyncs, err)
		}
	}
}
