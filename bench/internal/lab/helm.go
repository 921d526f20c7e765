package lab

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"

	"sigs.k8s.io/yaml"
)

// Helm runs the helm command on the lab's cluster, with none of the user's settings. It is safe for concurrent use.
type Helm struct{ env []string }

// NewHelm needs a running cluster. Its commands share one cache, as a user's do.
func (l *Lab) NewHelm() (*Helm, error) {
	home, err := l.NewDir()
	return &Helm{env: []string{"HOME=" + home, "KUBECONFIG=" + l.cluster.Kubeconfig(), "HELM_NAMESPACE=" + Unaudited}}, err
}

// Run gives a command's standard output.
func (h *Helm) Run(ctx context.Context, input string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, "helm", args...)
	command.Env, command.Stdin, command.Stderr = h.env, strings.NewReader(input), &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("helm %s: %w\n%s", strings.Join(args, " "), err, &complaints)
	}
	return output, nil
}

// VersionOf gives the version of the chart in an archive.
func (h *Helm) VersionOf(ctx context.Context, archive string) (string, error) {
	output, err := h.Run(ctx, "", "show", "chart", archive)
	if err != nil {
		return "", err
	}
	var chart struct {
		Version string `json:"version"`
	}
	err = yaml.Unmarshal(output, &chart)
	return chart.Version, err
}
