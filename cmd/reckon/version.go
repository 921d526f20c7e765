package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/reckon-dev/reckon/internal/output"
)

// stampedVersion is set by scripts/release.
var stampedVersion string

type buildInfo struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version", Args: arguments()}
	format := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		build := currentBuild()
		if *format != output.Human {
			return output.NewEncoder(cmd.OutOrStdout(), *format).Encode(build)
		}
		commit := ""
		if build.Commit != "" {
			commit = fmt.Sprintf("commit %.12s, ", build.Commit)
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "reckon %s (%s%s, %s)\n", build.Version, commit, build.Go, build.Platform)
		return err
	}
	return cmd
}

// currentBuild falls back on what the go command recorded, which for a build
// in a clone is a version made from the nearest tag and the commit.
func currentBuild() buildInfo {
	build := buildInfo{Version: stampedVersion, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		if build.Version == "" && info.Main.Version != "(devel)" {
			build.Version = info.Main.Version
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				build.Commit = setting.Value
			}
		}
	}
	build.Version = cmp.Or(build.Version, "devel")
	return build
}
