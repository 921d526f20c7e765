package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
)

// The names under which kubectl looks for a plugin, and for its completions.
const (
	pluginProgram           = "kubectl-reckon"
	pluginCompletionProgram = "kubectl_complete-reckon"
)

func main() { os.Exit(runMain(newRootCommand)) }

func runMain(newRoot func(name string) *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean end. The second has its usual effect.
	context.AfterFunc(ctx, stop)

	// client-go logs what it also returns as errors.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))

	name, args := "reckon", os.Args[1:]
	switch filepath.Base(os.Args[0]) {
	case pluginProgram:
		name = "kubectl reckon"
	case pluginCompletionProgram:
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return execute(ctx, newRoot(name), args)
}
