package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/kubenames"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/controllers"
)

// crdPeriod is the time between two checks of the bridge's problems, which cost no request.
const crdPeriod = time.Second

// restoreCRDs installs Reckon's own CRDs again when this member's watch finds one gone.
func (s *session) restoreCRDs(ctx context.Context) error {
	logged := ""
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if !errors.Is(s.checkOwnKinds(), kube.ErrNoKind) {
			return
		}
		err := controllers.InstallCRDs(ctx, s.cluster)
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			s.config.Logger.WarnContext(ctx, "a CRD of Reckon's own was deleted, and is not yet restored", "error", err)
		}
	}, crdPeriod)
	return nil
}

// checkOwnKinds fails while this member cannot watch Workflows or Targets, whose changes then go unseen by all.
func (s *session) checkOwnKinds() error {
	var failing []error
	problems := s.bridge.Problems()
	for _, kind := range []kube.Kind{kubenames.WorkflowKind, kubenames.TargetKind} {
		if problem := problems[kubenames.LocalSource(events.RoleShared, kind).Watch]; problem != nil {
			failing = append(failing, fmt.Errorf("watching %ss: %w", kind.Kind, problem))
		}
	}
	return errors.Join(failing...)
}
