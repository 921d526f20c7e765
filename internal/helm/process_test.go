package helm

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const endless = `{{ $n := until 5000 }}{{ range $n }}{{ range $n }}{{ range $n }}{{ end }}{{ end }}{{ end }}`

var (
	quickChart = files{"templates/a.yaml": configMap("a", "x")}
	// stuckChart waits for as long as its lookup does.
	stuckChart = files{"templates/a.yaml": `{{ $_ := lookup "v1" "Pod" "a" "b" }}`}
)

func newClient(t *testing.T) *Client {
	client := New()
	t.Cleanup(client.Close)
	return client
}

func TestLimitsEndOnlyTheirRender(t *testing.T) {
	for name, c := range map[string]struct {
		template  string
		processor time.Duration
		want      string
	}{
		"loop":            {endless, 200 * time.Millisecond, "200ms of processor time"},
		"one allocation":  {`{{ repeat 1000000000 "x" | len }}`, time.Minute, "48 MiB of memory"},
		"doubling":        {`{{ $s := "x" }}{{ range until 30 }}{{ $s = print $s $s }}{{ end }}`, time.Minute, "48 MiB of memory"},
		"a map in itself": {`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ print $d }}`, time.Minute, "48 MiB of memory"},
	} {
		t.Run(name, func(t *testing.T) {
			client := newClient(t)
			client.limits.Processor, client.limits.Memory = c.processor, 48<<20
			_, err := client.Render(t.Context(), requestFor(t, files{"templates/a.yaml": c.template}, nil))
			wantError(t, err, charts.OverLimit, c.want)
			client.limits.Processor = time.Minute
			_, err = client.Render(t.Context(), requestFor(t, quickChart, nil))
			if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestRenderEndsWithItsTime(t *testing.T) {
	client := newClient(t)
	client.limits.Elapsed = 100 * time.Millisecond
	_, err := client.Render(t.Context(), requestFor(t, files{"templates/a.yaml": endless}, nil))
	wantError(t, err, charts.Unavailable, "did not end within 100ms")
}

func TestProcessIsKeptAndReplaced(t *testing.T) {
	client := newClient(t)
	render := func() *process {
		_, err := client.Render(t.Context(), requestFor(t, quickChart, nil))
		if err != nil || len(client.pool.idle) != 1 {
			t.Fatal(err, client.pool.idle)
		}
		return client.pool.idle[0]
	}
	first := render()
	if render() != first {
		t.Error("a second render started another process")
	}
	first.kill()
	second := render()
	client.Close()
	if second == first || second.command.ProcessState == nil {
		t.Error("the process that was killed is still used, or Close left its successor")
	}
}

func TestSlowChartHoldsUpNoOther(t *testing.T) {
	client := newClient(t)
	ctx, cancel := context.WithCancel(t.Context())
	var renders sync.WaitGroup
	defer renders.Wait()
	defer cancel()
	stuck := make(chan struct{}, 100)
	crowd := func(namespace func(int) string, running int) {
		for i := range 20 {
			request := requestFor(t, stuckChart, nil)
			request.Namespace = namespace(i)
			request.Lookup = func(ctx context.Context, _ kube.Name) ([]byte, error) {
				stuck <- struct{}{}
				<-ctx.Done()
				return nil, ctx.Err()
			}
			renders.Go(func() {
				_, err := client.Render(ctx, request)
				if !errors.Is(err, context.Canceled) {
					t.Errorf("got %v", err)
				}
			})
		}
		for range running {
			<-stuck
		}
	}
	render := func(chart files) {
		_, err := client.Render(t.Context(), requestFor(t, chart, nil))
		if err != nil {
			t.Fatal(err)
		}
	}
	crowd(func(int) string { return "busy" }, maxOfTenant)
	render(stuckChart)
	crowd(func(i int) string { return fmt.Sprint("busy-", i) }, maxOfChart-maxOfTenant)
	render(quickChart)
	if len(stuck) > 0 {
		t.Errorf("%d more than a chart's share are running", len(stuck))
	}
}

// A parent that dies, in whatever way, closes its children's input.
func TestBusyChildEndsWithItsInput(t *testing.T) {
	program, err := ownExecutable()
	if err != nil {
		t.Fatal(err)
	}
	command := &exec.Cmd{Path: program, Args: []string{childName}}
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	request := requestFor(t, files{"templates/a.yaml": stuckChart["templates/a.yaml"] + endless}, nil)
	work := job{Archive: request.Archive, Values: separatedValues{JSON: []byte("{}")}, Limits: limits{Processor: 20 * time.Second, Memory: 1 << 28}}
	jobs := gob.NewEncoder(input)
	var asked reply
	err = errors.Join(command.Start(), jobs.Encode(work), gob.NewDecoder(output).Decode(&asked), jobs.Encode(job{Task: taskAnswer}), input.Close(), command.Wait())
	if err != nil || asked.Lookup == nil {
		t.Errorf("got %v after %+v", err, asked)
	}
}
