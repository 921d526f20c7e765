package history_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
	"github.com/reckon-dev/reckon/projections/story"
)

const samples = "../../engine/testdata/format-1"

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(samples, name+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func read(text string) (*history.File, error) { return history.Read("f", strings.NewReader(text)) }

func rewrite(t *testing.T, file *history.File) (string, []string) {
	t.Helper()
	var out bytes.Buffer
	writer, err := history.NewWriter(&out, file.Header, func(hash string) ([]byte, error) {
		if file.Revisions[hash] == nil {
			return nil, events.ErrNotStored
		}
		return file.Revisions[hash], nil
	})
	for _, record := range file.Histories[0].Records {
		err = errors.Join(err, writer.Add(events.Stored{History: file.Histories[0].State.Instance.History(), Record: record}))
	}
	if _, closing := writer.Close(); err != nil || closing != nil {
		t.Fatal(err, closing)
	}
	return out.String(), writer.Missing()
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, name := range []string{"upgrade", "trimmed"} {
		clean := sample(t, name)
		file, _ := read(clean)
		want, _ := rewrite(t, file)
		utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		for form, text := range map[string]string{
			"as written": want, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "byte-order mark": "\ufeff" + clean, "UTF-16": utf16,
			"no last line end": strings.TrimSpace(clean), "blank lines": strings.ReplaceAll(clean, "\n", "\n\n"),
			"keys in another order": strings.ReplaceAll(clean, `"name":"server","namespace":"default"`, `"namespace":"default","name":"server"`),
			"spaces":                strings.ReplaceAll(clean, `,"`, `, "`),
		} {
			file, err := read(text)
			if err != nil || file.Altered != nil {
				t.Fatalf("%s, %s: %v; altered lines %v", name, form, err, file.Altered)
			}
			if got, missing := rewrite(t, file); got != want || missing != nil {
				t.Errorf("%s, %s: missing %v\n%s", name, form, missing, cmp.Diff(want, got))
			}
		}
	}
}

func TestACutIsReportedWithItsLine(t *testing.T) {
	whole := strings.TrimSpace(sample(t, "life"))
	for length := 1; length < len(whole); length++ {
		atLineEnd := whole[length] == '\n' || whole[length-1] == '\n'
		if !atLineEnd && length%97 != 0 {
			continue
		}
		_, err := read(whole[:length])
		line := strings.Count(strings.TrimSpace(whole[:length]), "\n") + 1
		if !errors.Is(err, history.ErrCutOff) || !strings.HasPrefix(err.Error(), fmt.Sprintf("f:%d: ", line)) {
			t.Fatalf("cut after %d bytes, in line %d: %v", length, line, err)
		}
	}
}

func TestDamageIsReportedWithItsLine(t *testing.T) {
	lines := strings.SplitAfter(sample(t, "life"), "\n")
	last := len(lines) - 1
	with := func(number int, text string) string {
		return strings.Join(slices.Concat(lines[:number-1], []string{text}, lines[number:]), "")
	}
	for want, text := range map[string]string{
		"f:1: the file is empty":                                "",
		"f:1: this is not an export":                            "apiVersion: v1\n",
		"f:1: this is not an export: the first":                 with(1, ""),
		"f:1: format 3 (this release":                           with(1, `{"type":"Export","format":3}`+"\n"),
		"f:4: the line is damaged: invalid":                     with(4, "\x00\x00"+lines[3]),
		"f:4: the line is damaged: unexpected end":              with(4, lines[3][:50]+"\n"),
		`f:4: the line is damaged: its type is ""`:              with(4, "{}\n"),
		"f:4: record 3 follows record 1":                        with(4, ""),
		"f:5: record 2 follows record 2":                        with(4, lines[3]+lines[3]),
		`f:3: reading a record: event type "Foreseen"`:          with(3, strings.Replace(lines[2], "InstanceSeen", "Foreseen", 1)),
		"f:3: the line is damaged: record 1 is not of":          with(3, strings.Replace(lines[2], `"uid":"a"`, `"uid":"b"`, 1)),
		fmt.Sprintf("f:%d: lines are missing or added", last-1): with(last-1, ""),
		fmt.Sprintf("f:%d: more follows the End line", last+1):  with(last, lines[last-1]+lines[0]),
	} {
		if _, err := read(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if file, err := read(with(3, strings.Replace(lines[2], "not yet deployed", "not yet deplored", 1))); err != nil || !slices.Equal(file.Altered, []int{3}) {
		t.Errorf("a changed letter gives %v, and the altered lines %v", err, file.Altered)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestALineHasALimit(t *testing.T) {
	_, err := history.Read("f", io.MultiReader(strings.NewReader("\n"), endless{}))
	if want := "f:2: the line is longer than 65 MiB"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestARevisionThatIsNotStoredIsNamed(t *testing.T) {
	file, _ := read(sample(t, "life"))
	hash := file.Histories[0].Records[0].Facts[1].(events.InputsChanged).Inputs.Revision
	delete(file.Revisions, hash)
	text, missing := rewrite(t, file)
	if _, err := read(text); err != nil || !slices.Equal(missing, []string{hash}) {
		t.Errorf("reading gives %v, and %v are missing; want only %s", err, missing, hash)
	}
}

// FuzzRead holds that whatever is read can also be told, explained and replayed without a panic.
func FuzzRead(f *testing.F) {
	paths, _ := filepath.Glob(filepath.Join(samples, "*.jsonl"))
	for _, path := range paths {
		f.Add(sample(f, strings.TrimSuffix(filepath.Base(path), ".jsonl")))
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := read(text)
		if fault, ok := errors.AsType[*history.Error](err); err != nil && (!ok || fault.Line < 1) {
			t.Fatalf("an error has no line: %v", err)
		}
		replayer := history.Replayer{Reader: history.FromFile(file)}
		for _, read := range file.Histories {
			lines, err := story.History(read.Records)
			if err != nil {
				t.Fatalf("a history that was read does not fold: %v", err)
			}
			for _, line := range lines {
				if line.Change != nil {
					line.Change.Diff()
				}
			}
			story.Why(projections.Why(read.State, projections.WhyOptions{}), time.Time{})
			history.ViewOf(read.State)
			if result, _ := replayer.Replay(t.Context(), read.Records); result.Difference != nil {
				result.Difference.Sides()
			}
		}
	})
}
