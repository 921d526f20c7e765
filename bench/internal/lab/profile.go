package lab

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"sync/atomic"

	"github.com/google/pprof/profile"
	"golang.org/x/sync/errgroup"
)

// Profile runs do. If profiles are wanted, it adds that time to NAME.cpu.prof and then writes NAME.heap.prof.
func (r *Reckon) Profile(ctx context.Context, name string, do func() error) error {
	if r.lab.options.Profiles == "" {
		return do()
	}
	// The endpoint must be told a duration, so it is asked for slices until do returns.
	var parts [][]byte
	var finished atomic.Bool
	var sampling errgroup.Group
	sampling.Go(func() error {
		if err := r.await(ctx, "/healthz"); err != nil {
			return err
		}
		for {
			part, err := r.get(ctx, "/debug/pprof/profile?seconds=2")
			parts = append(parts, part)
			if err != nil || finished.Load() {
				return err
			}
		}
	})
	err := do()
	finished.Store(true)
	if err := errors.Join(err, sampling.Wait()); err != nil {
		return err
	}
	heap, err := r.get(ctx, "/debug/pprof/heap?gc=1")
	if err != nil {
		return err
	}
	return r.lab.saveProfiles(name, parts, heap)
}

// ProfileSelf is [Reckon.Profile] for this process.
func (l *Lab) ProfileSelf(name string, do func() error) error {
	if l.options.Profiles == "" {
		return do()
	}
	var processor, heap bytes.Buffer
	if err := pprof.StartCPUProfile(&processor); err != nil {
		return err
	}
	err := do()
	pprof.StopCPUProfile()
	runtime.GC()
	if err := errors.Join(err, pprof.WriteHeapProfile(&heap)); err != nil {
		return err
	}
	return l.saveProfiles(name, [][]byte{processor.Bytes()}, heap.Bytes())
}

func (l *Lab) saveProfiles(name string, parts [][]byte, heap []byte) error {
	for _, part := range parts {
		parsed, err := profile.ParseData(part)
		if err != nil {
			return err
		}
		l.profiles[name] = append(l.profiles[name], parsed)
	}
	merged, err := profile.Merge(l.profiles[name])
	if err != nil {
		return err
	}
	var processor bytes.Buffer
	if err := merged.Write(&processor); err != nil {
		return err
	}
	path := filepath.Join(l.options.Profiles, name)
	return errors.Join(os.WriteFile(path+".cpu.prof", processor.Bytes(), 0o644), os.WriteFile(path+".heap.prof", heap, 0o644))
}
