package lab

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Activity is what one scrape says of Reckon's work.
type Activity struct {
	Queued int
	// comparisons are those that have ended, by their watch's role and kind.
	comparisons map[[2]string]int
}

// Comparisons counts those that have ended of a kind's instances, and of the ConfigMaps that are children.
func (a Activity) Comparisons(kind Kind) (instances, children int) {
	name := schema.GroupKind{Group: kind.Group, Kind: kind.Name}.String()
	return a.comparisons[[2]string{"instance", name}], a.comparisons[[2]string{"child", ConfigMap.Name}]
}

// Activity costs Reckon a pass over every instance, so it is not for frequent use.
func (r *Reckon) Activity(ctx context.Context) (Activity, error) {
	page, err := r.get(ctx, "/metrics")
	if err != nil {
		return Activity{}, err
	}
	queued, queuedErr := parseSeries(page, "reckon_queued_tasks")
	compared, comparedErr := parseSeries(page, "reckon_bridge_comparisons_total")
	activity := Activity{comparisons: map[[2]string]int{}}
	for _, series := range queued {
		activity.Queued += int(series.value)
	}
	for _, series := range compared {
		activity.comparisons[[2]string{series.labels["role"], series.labels["kind"]}] += int(series.value)
	}
	return activity, errors.Join(queuedErr, comparedErr)
}

// Resyncs gives the times of those that Reckon has logged. It costs Reckon nothing, and is not safe for concurrent use.
func (r *Reckon) Resyncs() ([]time.Time, error) {
	log, err := os.Open(r.log)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if _, err := log.Seek(r.logRead, io.SeekStart); err != nil {
		return nil, err
	}
	text, err := io.ReadAll(log)
	if err != nil {
		return nil, err
	}
	whole := text[:bytes.LastIndexByte(text, '\n')+1]
	r.logRead += int64(len(whole))
	for line := range bytes.Lines(whole) {
		if !bytes.Contains(line, []byte(" msg=resyncing")) {
			continue
		}
		stamp, _, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("time=")), []byte(" "))
		at, err := time.Parse(time.RFC3339, string(stamp))
		if err != nil {
			return nil, fmt.Errorf("reading Reckon's log: %w", err)
		}
		r.resyncs = append(r.resyncs, at.Local())
	}
	return r.resyncs, nil
}
