package bus_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus"
	"github.com/reckon-dev/reckon/events/store"
)

var someHistory = events.Instance{Ref: events.Ref{Kind: "Thing", Name: "a"}, UID: "a", Workflow: "things"}.History()

func numbered(position int64) events.Record {
	return events.Record{ID: fmt.Sprint("record-", position), Position: position}
}

// fill stores five records, and returns the file that holds them.
func fill(t *testing.T, options bus.EmbedOptions) string {
	embedded := must(bus.Embed(t.Context(), options))
	defer embedded.Close()
	streams, head := must(store.Open(t.Context(), embedded.Conn(), store.Options{})), uint64(0)
	for position := range int64(5) {
		head = must(streams.Append(t.Context(), someHistory, head, numbered(position+1)))
	}
	return must(filepath.Glob(filepath.Join(options.DataDir, "jetstream/*/streams/RECKON_HISTORY/msgs/1.blk")))[0]
}

func scanPositions(ctx context.Context, streams *store.Store) (positions []int64, err error) {
	_, err = streams.Scan(ctx, store.Filter{}, func(stored events.Stored) error {
		positions = append(positions, stored.Record.Position)
		return nil
	})
	return positions, err
}

func TestDamageToAFileCostsOnlyTheMessagesInIt(t *testing.T) {
	t.Parallel()
	flip := func(offset func(block []byte) int) func([]byte) []byte {
		return func(block []byte) []byte {
			block[offset(block)] ^= 0x10
			return block
		}
	}
	for name, c := range map[string]struct {
		file   string
		damage func(block []byte) []byte
		want   []int64
		logged bool
	}{
		"none":                 {"1.blk", slices.Clone[[]byte], []int64{1, 2, 3, 4, 5}, false},
		"a bit of a record":    {"1.blk", flip(func(b []byte) int { return bytes.Index(b, []byte(`"record-3"`)) }), []int64{1, 2, 4, 5}, true},
		"a bit of a length":    {"1.blk", flip(func(b []byte) int { return len(b) / 5 }), []int64{1, 3, 4, 5}, true},
		"cut within a record":  {"1.blk", func(b []byte) []byte { return b[:len(b)/2] }, []int64{1, 2}, true},
		"cut between records":  {"1.blk", func(b []byte) []byte { return b[:len(b)/5*3] }, []int64{1, 2, 3}, false},
		"zeroed":               {"1.blk", func(b []byte) []byte { return make([]byte, len(b)) }, nil, true},
		"a bit of the index":   {"index.db", flip(func([]byte) int { return 4 }), []int64{1, 2, 3, 4, 5}, false},
		"a bit of the setting": {"../meta.inf", flip(func([]byte) int { return 4 }), []int64{1, 2, 3, 4, 5}, true},
	} {
		t.Run(name, func(t *testing.T) {
			options := bus.EmbedOptions{DataDir: t.TempDir()}
			path := filepath.Join(filepath.Dir(fill(t, options)), c.file)
			if err := os.WriteFile(path, c.damage(must(os.ReadFile(path))), 0o600); err != nil {
				t.Fatal(err)
			}
			log := must(os.Create(filepath.Join(t.TempDir(), "log")))
			defer log.Close()
			options.Logger = slog.New(slog.NewTextHandler(log, nil))
			embedded := must(bus.Embed(t.Context(), options))
			defer embedded.Close()
			streams := must(store.Open(t.Context(), embedded.Conn(), store.Options{}))
			if got := must(scanPositions(t.Context(), streams)); !slices.Equal(got, c.want) {
				t.Errorf("the records are %v, want %v", got, c.want)
			}
			must(streams.Append(t.Context(), someHistory, must(streams.Head(t.Context(), someHistory)), numbered(6)))
			kept, text := must(filepath.Glob(filepath.Join(options.DataDir, "damaged/*"))), string(must(os.ReadFile(log.Name())))
			if strings.Contains(text, "part of a stream is damaged") != c.logged || (len(kept) == 1) != c.logged {
				t.Errorf("it kept %v, and logged %q", kept, text)
			}
		})
	}
}

func TestDamagedSettingsAreMadeAgainOnlyOnce(t *testing.T) {
	t.Parallel()
	options := bus.EmbedOptions{DataDir: t.TempDir()}
	must(0, os.WriteFile(filepath.Join(fill(t, options), "../../meta.inf"), []byte("damaged"), 0o600))
	identity := func() string {
		embedded := must(bus.Embed(t.Context(), options))
		defer embedded.Close()
		return must(store.Open(t.Context(), embedded.Conn(), store.Options{})).Identity()
	}
	if first, second := identity(), identity(); first != second {
		t.Errorf("the streams were %s, and at the next start %s", first, second)
	}
}

// A limit on the size of files stands in for a full disk, which only root could mount. It holds for a whole process.
func TestTheEmbeddedServerGoesOnAfterAFullDisk(t *testing.T) {
	const inChild = "RECKON_TEST_OWN_PROCESS"
	if os.Getenv(inChild) == "" {
		t.Parallel()
		cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.timeout=3m")
		cmd.Env = append(os.Environ(), inChild+"=true")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	ctx, options := t.Context(), bus.EmbedOptions{DataDir: t.TempDir(), Listen: "127.0.0.1:0", Token: "token", Logger: slog.Default()}
	block := must(os.Stat(fill(t, options)))
	embedded := must(bus.Embed(ctx, options))
	defer embedded.Close()
	outside := must(bus.Connect(ctx, bus.Options{URL: embedded.URL(), Token: options.Token}))
	defer outside.Close()
	streams := must(store.Open(ctx, embedded.Conn(), store.Options{Timeout: time.Second, Patience: 2 * time.Minute}))

	var usual syscall.Rlimit
	must(0, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	// The next record is cut off in its middle.
	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(block.Size()) + 40, Max: usual.Max}))
	appended := make(chan error, 1)
	go func() {
		_, err := streams.Append(ctx, someHistory, 5, numbered(6))
		appended <- err
	}()
	for err := error(nil); err == nil || !strings.Contains(err.Error(), "does not acknowledge writes"); time.Sleep(20 * time.Millisecond) {
		err = streams.Check(ctx)
	}
	if err := bus.CheckRoom(options.DataDir); err == nil || len(appended) > 0 {
		t.Fatalf("on a full disk, the check for room gives %v, and %d appends have returned", err, len(appended))
	}

	must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(0, <-appended)
	must(0, streams.Check(ctx))
	if got := must(scanPositions(ctx, must(store.Open(ctx, outside, store.Options{})))); !slices.Equal(got, []int64{1, 2, 3, 4, 5, 6}) {
		t.Errorf("another process finds the records %v", got)
	}
}
