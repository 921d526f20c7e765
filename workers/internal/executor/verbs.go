package executor

import (
	"context"

	"github.com/reckon-dev/reckon/events"
)

// effects has a row for each verb of a command. Each is carried out in its own file.
var effects = map[events.Verb]func(*try, context.Context) Report{
	events.VerbApply:   (*try).apply,
	events.VerbDelete:  func(t *try, ctx context.Context) Report { return t.retryOnConflict(ctx, t.delete) },
	events.VerbStart:   func(t *try, ctx context.Context) Report { return t.retryOnConflict(ctx, t.start) },
	events.VerbStop:    func(t *try, ctx context.Context) Report { return t.retryOnConflict(ctx, t.stopJob) },
	events.VerbUnblock: func(t *try, ctx context.Context) Report { return t.retryOnConflict(ctx, t.unblock) },
	events.VerbRelease: func(t *try, ctx context.Context) Report { return t.retryOnConflict(ctx, t.release) },
	events.VerbCall:    (*try).call,

	events.VerbRender:      chartEffect((*try).render),
	events.VerbInstallCRDs: chartEffect((*try).installCRDs),
	events.VerbDiscard:     chartEffect((*try).discard),
	events.VerbHide:        helmEffect((*try).hideRelease),
	events.VerbPurge:       helmEffect((*try).purge),
	events.VerbHandBack:    helmEffect((*try).handBack),
	events.VerbHTTP:        (*try).sendHTTP,
	events.VerbQuery:       (*try).queryPods,
	events.VerbExec:        (*try).exec,
	events.VerbEvict:       (*try).evict,
}
