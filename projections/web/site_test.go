package web

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// serve returns the site's URL, and a function that stops it early.
func serve(t *testing.T, site *Site) (url string, stop func()) {
	t.Helper()
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- site.Serve(ctx, listener, "reckon.test", "the-token") }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return "http://" + listener.Addr().String() + "/the-token/", stop
}

func serveFile(t *testing.T, file *history.File) string {
	t.Helper()
	url, _ := serve(t, FromFile("test", "report.jsonl", file, nil))
	return url
}

func ask(t *testing.T, method, url, host string) (code int, header http.Header, body string) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, url, nil))
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))
}

func TestOnlyItsOwnHostNamesAreAnswered(t *testing.T) {
	url := serveFile(t, &history.File{})
	for host, want := range map[string]int{
		"localhost:9000": 200, "LOCALHOST": 200, "127.0.0.1:1": 200, "[::1]:7325": 200, "reckon.test:7325": 200,
		"other.test": 403, "localhost.other.test:7325": 403, "127.0.0.1.other.test": 403,
	} {
		for _, path := range []string{"", "api/instances"} {
			code, header, _ := ask(t, http.MethodGet, url+path, host)
			if code != want || !strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("/%s as %s: got %d with %v, want %d and the policy", path, host, code, header, want)
			}
		}
	}
}

func TestWritesAndBadRequestsAreRefused(t *testing.T) {
	shop := begin("retail", "shop", time.Hour)
	url, history := serveFile(t, exportOf(t, shop)), "api/histories/"+shop.path()
	for request, want := range map[string]int{
		"POST api/instances": 405, "DELETE " + history + "/moment": 405, "PUT ": 405,
		"GET api/instances?page=two": 400, "GET " + history + "/moment?at=-1": 400, "GET " + history + "/events/1/x": 400,
		"GET api/histories/*": 404, "GET " + history + "0/export": 404, "GET " + history + "/events/1/999": 404, "GET " + history + "/events/999/0": 404,
		"GET api/instances?page=999": 200, "GET " + history + "/moment?at=0": 200, "GET " + history + "/moment?at=999": 200,
	} {
		method, path, _ := strings.Cut(request, " ")
		if code, _, body := ask(t, method, url+path, ""); code != want {
			t.Errorf("%s: got %d %s, want %d", request, code, body, want)
		}
	}
}

func TestTheDownloadIsAnExportOfTheHistory(t *testing.T) {
	all := stories()
	_, header, body := ask(t, http.MethodGet, serveFile(t, exportOf(t, all...))+"api/histories/"+all[0].path()+"/export", "")
	file, err := history.Read("download", strings.NewReader(body))
	if err != nil || len(file.Histories) != 1 || file.Revisions[revision.Hash] == nil {
		t.Fatalf("got %d histories, %d revisions and %v", len(file.Histories), len(file.Revisions), err)
	}
	if diff := cmp.Diff(string(must(json.Marshal(all[0].records))), string(must(json.Marshal(file.Histories[0].Records)))); diff != "" {
		t.Error(diff)
	}
	if got := header.Get("Content-Disposition"); got != "attachment; filename=storefront-shop.jsonl" {
		t.Error(got)
	}
}

func TestADamagedFileCannotBeDownloadedAsAWholeOne(t *testing.T) {
	shop := begin("retail", "shop", time.Hour)
	edited := exportOf(t, shop)
	edited.Altered = []int{3}
	for name, site := range map[string]*Site{
		"edited":  FromFile("test", "report.jsonl", edited, nil),
		"cut off": FromFile("test", "report.jsonl", exportOf(t, shop), history.ErrCutOff),
	} {
		url, _ := serve(t, site)
		code, _, body := ask(t, http.MethodGet, url+"api/histories/"+shop.path()+"/export", "")
		if code != http.StatusConflict || !strings.Contains(body, "damaged") {
			t.Errorf("%s: got %d %.200s", name, code, body)
		}
	}
}

func TestARunThatEndsAsTheNextStartsStaysInTheTimeline(t *testing.T) {
	shop := begin("retail", "shop", time.Hour, "a").after(time.Minute, events.DeletionSeen{})
	var got []engine.Phase
	for _, r := range must(momentAt(shop.records, shop.state.Position)).Runs {
		got = append(got, r.Phase)
	}
	if diff := cmp.Diff([]engine.Phase{engine.Superseded, engine.Succeeded}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAHistoryWithAGapIsFlaggedUntilASnapshot(t *testing.T) {
	shop := begin("retail", "shop", time.Hour, "a").deployed()
	var x index
	after := func(record events.Record) *row {
		x.fold(events.Stored{History: shop.instance.History(), Record: record})
		return x.list("", "", 1).Rows[0]
	}
	after(shop.records[0])
	if got := after(shop.records[2]); got.State != projections.Stalled || !strings.Contains(got.Message, "missing") {
		t.Errorf("after a gap: %+v", got)
	}
	snapshot := must(engine.Snapshot(shop.state, "snapshot"))
	if got := after(snapshot); got.State != projections.Ready {
		t.Errorf("after a snapshot: %+v", got)
	}
	if got := must(momentAt([]events.Record{snapshot}, 1)); got.Position != shop.state.Position {
		t.Errorf("a trimmed history's first moment is at %d, want %d", got.Position, shop.state.Position)
	}
}

// BenchmarkList is the list's worst case: one of 10,000 instances has changed, so all are sorted again.
func BenchmarkList(b *testing.B) {
	file := crowd(10_000)
	x := FromFile("test", "crowd.jsonl", file, nil).index
	x.list("", "", 1)
	for b.Loop() {
		x.put(file.Histories[0].State)
		x.list("shop ready", "", 1)
	}
}

func TestNothingIsServedWithoutTheToken(t *testing.T) {
	url := serveFile(t, exportOf(t, begin("retail", "shop", time.Hour)))
	root := strings.TrimSuffix(url, "the-token/")
	for path, want := range map[string]int{
		"the-token": 200, "the-token/": 200, "the-token/api/instances": 200,
		"": 403, "api/instances": 403, "main.js": 403, "the-toke/api/instances": 403, "the-token2/api/instances": 403, "/api/instances": 403,
	} {
		code, _, body := ask(t, http.MethodGet, root+path, "localhost")
		if code != want || code == 403 && strings.Contains(body, "the-token") {
			t.Errorf("/%s: got %d, want %d: %s", path, code, want, body)
		}
	}
}
