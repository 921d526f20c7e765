package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/projections/inspect"
)

func TestASilentWaitSaysWhatItWaitsFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var printed strings.Builder
		f := &instanceFlags{cmd: &cobra.Command{}}
		f.cmd.SetErr(&printed)
		quiet, stop := f.watchSilence(t.Context(), inspect.Sources{})
		quiet.note("the backup", false)
		time.Sleep(64 * time.Second)
		quiet.note("the \x1b[2J restore", true) // progress puts off the next reminder
		time.Sleep(33 * time.Second)
		stop()

		const want = `Still waiting after 30s: the backup
Still waiting after 1m0s: the backup
Still waiting after 1m35s: the \x1b[2J restore
`
		if printed.String() != want {
			t.Errorf("got:\n%swant:\n%s", &printed, want)
		}
	})
}
