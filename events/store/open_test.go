package store_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/bus/bustest"
	"github.com/reckon-dev/reckon/events/store"
)

func wantMention(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got error %v, want one that mentions %q", err, word)
		}
	}
}

func TestUnsafeStreamsAreRefusedByName(t *testing.T) {
	t.Parallel()
	ctx, conn := t.Context(), bustest.Start(t).Connect()
	open(t, conn, store.Options{})
	js, safe := must(jetstream.New(conn)), streamInfo(t, conn, "RECKON_HISTORY").Config
	for setting, change := range map[string]func(*jetstream.StreamConfig){
		"discard":              func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld },
		"max_age":              func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"max_msgs_per_subject": func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 10 },
		"max_msg_size":         func(c *jetstream.StreamConfig) { c.MaxMsgSize = 4096 },
		"storage":              func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
		"retention":            func(c *jetstream.StreamConfig) { c.Retention = jetstream.InterestPolicy },
		"allow_rollup_hdrs":    func(c *jetstream.StreamConfig) { c.AllowRollup = true },
		"allow_msg_ttl":        func(c *jetstream.StreamConfig) { c.AllowMsgTTL = true },
		"persist_mode":         func(c *jetstream.StreamConfig) { c.PersistMode = jetstream.AsyncPersistMode },
		"no_ack":               func(c *jetstream.StreamConfig) { c.NoAck = true },
		"reckon.revision.>":    func(c *jetstream.StreamConfig) { c.Subjects = c.Subjects[:1] },
	} {
		config := safe
		change(&config)
		wantError(t, js.DeleteStream(ctx, safe.Name), nil)
		must(js.CreateStream(ctx, config))
		_, err := store.Open(ctx, conn, store.Options{})
		wantMention(t, err, "RECKON_HISTORY", setting)
	}
}

func TestPrefixesAndDomains(t *testing.T) {
	t.Parallel()
	ctx, id := t.Context(), history("shop", "a")
	conn := bustest.Start(t, func(o *server.Options) { o.JetStreamDomain = "hub" }).Connect()
	blue := open(t, conn, store.Options{Prefix: "team-blue", Domain: "hub"})
	grow(t, blue, id, 1, 1)
	var got collector[events.Stored]
	must(blue.Scan(ctx, store.Filter{}, got.add))
	equal(t, "records", len(got.all()), 1)
	equal(t, "head under another prefix", must(open(t, conn, store.Options{Prefix: "team-red"}).Head(ctx, id)), 0)

	for word, options := range map[string]store.Options{
		"lower-case":        {Prefix: "a.b"},
		"wildcards":         {Domain: "a.>"},
		"1 to 5":            {Replicas: 7},
		"non-clustered":     {Replicas: 3},
		"domain and prefix": {Domain: "other", Patience: time.Millisecond},
	} {
		_, err := store.Open(ctx, conn, options)
		wantMention(t, err, word)
	}
}

// startWithUsers has the permissions that docs/storage.md lists.
func startWithUsers(t *testing.T) (*bustest.Server, func(user string) *nats.Conn) {
	reading := []string{"reckon.lease.list"}
	working := []string{"reckon.>"}
	for _, stream := range []string{"RECKON_HISTORY", "RECKON_OBSERVATIONS"} {
		reading = append(reading, "$JS.API.STREAM.INFO."+stream, "$JS.API.STREAM.MSG.GET."+stream,
			"$JS.API.CONSUMER.CREATE."+stream+".>", "$JS.API.CONSUMER.MSG.NEXT."+stream+".*")
		working = append(working, "$JS.API.STREAM.CREATE."+stream, "$JS.API.STREAM.UPDATE."+stream,
			"$JS.API.STREAM.PURGE."+stream, "$JS.API.CONSUMER.DELETE."+stream+".*")
	}
	user := func(name string, publish ...string) *server.User {
		return &server.User{Username: name, Password: name, Permissions: &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: publish},
			Subscribe: &server.SubjectPermission{Allow: []string{"_INBOX_" + name + ".>"}},
		}}
	}
	worker := user("worker", append(working, reading...)...)
	worker.Permissions.Subscribe.Allow = append(worker.Permissions.Subscribe.Allow, "reckon.lease.*")
	worker.Permissions.Response = &server.ResponsePermission{MaxMsgs: 1, Expires: time.Minute}
	started := bustest.Start(t, func(o *server.Options) {
		o.Users = []*server.User{worker, user("reader", reading...), user("agent",
			"reckon.observed.edge~1.>", "reckon.cursor.edge~1.>", "reckon.blob.observed.edge~1.>",
			"$JS.API.DIRECT.GET.RECKON_OBSERVATIONS.reckon.cursor.edge~1.>",
			"$JS.API.DIRECT.GET.RECKON_OBSERVATIONS.reckon.blob.observed.edge~1.>",
			"$JS.API.CONSUMER.CREATE.RECKON_OBSERVATIONS.*.reckon.observed.edge~1.>",
			"$JS.API.CONSUMER.MSG.NEXT.RECKON_OBSERVATIONS.*")}
	})
	return started, func(name string) *nats.Conn {
		return started.Connect(nats.UserInfo(name, name), nats.CustomInboxPrefix("_INBOX_"+name))
	}
}

func TestReadingNeedsOnlyReadPermissions(t *testing.T) {
	t.Parallel()
	_, connect := startWithUsers(t)
	ctx, id, conn := t.Context(), history("shop", "a"), connect("reader")
	_, err := store.Open(ctx, conn, store.Options{ReadOnly: true})
	wantError(t, err, store.ErrNoStreams)

	worker := open(t, connect("worker"), store.Options{})
	head := must(worker.Append(ctx, id, 0, snapshot(1, 600_000)))
	must(worker.Publish(ctx, seen(things, "a", 1)))
	s := open(t, conn, store.Options{ReadOnly: true})
	var got collector[events.Stored]
	must(s.Scan(ctx, store.Filter{}, got.add))
	equal(t, "scanned", got.all(), must(s.Read(ctx, id, 0)))
	equal(t, "histories", must(s.Histories(ctx, store.Filter{})), []events.HistoryID{id})
	equal(t, "observations", lastDescribed(t, s, things), []string{"Seen a@1"})
	wantError(t, s.Check(ctx), nil)

	equal(t, "workers", len(must(s.Leases(ctx))), 0)
	lease := store.Lease{ID: "one", Name: "host", Version: "v1"}
	holder := must(worker.HoldLease(lease, func(store.Lease) {}))
	eventually(t, "a worker", func() bool { return len(must(s.Leases(ctx))) == 1 })
	equal(t, "workers", must(s.Leases(ctx)), []store.Lease{lease})
	wantError(t, holder.Release(), nil)
	equal(t, "workers after leaving", len(must(s.Leases(ctx))), 0)
	wantError(t, conn.LastError(), nil)

	_, err = s.Append(ctx, id, head, record(2))
	wantError(t, err, store.ErrNotPermitted)
	wantError(t, s.Drop(ctx, id, head), store.ErrNotPermitted)
	_, err = open(t, conn, store.Options{Timeout: 500 * time.Millisecond}).Append(ctx, id, head, record(2))
	wantError(t, err, store.ErrNotPermitted)
	wantMention(t, err, "reckon.history.")
	equal(t, "head", must(worker.Head(ctx, id)), head)
}

func TestAnAgentHasOnlyItsOwnTarget(t *testing.T) {
	t.Parallel()
	started, connect := startWithUsers(t)
	ctx, conn := t.Context(), connect("agent")
	own, other := maps, maps
	own.Target, other.Target = "edge.1", "edge.2"
	worker := open(t, connect("worker"), store.Options{})
	must(worker.Publish(ctx, seen(other, "theirs", 1)))

	s := open(t, conn, store.Options{Agent: own.Target})
	large := seen(own, "mine", 2)
	large.Object = text(1_500_000)
	wantError(t, s.SaveCursor(ctx, own, events.Cursor{ResourceVersion: 2, Sequence: must(s.Publish(ctx, large))}), nil)
	cursor, _, err := s.Cursor(ctx, own)
	wantError(t, errors.Join(err, s.Check(ctx), s.Forget(ctx, large)), nil)
	equal(t, "cursor", cursor.ResourceVersion, 2)
	equal(t, "its own", lastDescribed(t, s, own), []string{"Seen mine@2"})
	equal(t, "as the worker sees it", lastDescribed(t, worker, own), []string{"Seen mine@2"})
	wantError(t, conn.LastError(), nil)

	_, err = s.Publish(ctx, seen(other, "theirs", 3))
	wantError(t, err, store.ErrNotPermitted)
	_, err = s.Append(ctx, history("shop", "a"), 0, record(1))
	wantError(t, err, store.ErrNotPermitted)
	wantError(t, s.FollowObservations(ctx, nil, nil, nil), store.ErrNotPermitted)
	// With these credentials, the server refuses to let it be another target's agent or a worker.
	for _, options := range []store.Options{{Agent: other.Target}, {}} {
		options.Timeout = 500 * time.Millisecond
		_, err = store.Open(ctx, conn, options)
		wantError(t, err, store.ErrNotPermitted)
	}

	started.Wipe()
	open(t, connect("worker"), store.Options{})
	eventually(t, "the agent to notice the wipe", func() bool { return errors.Is(s.Check(context.Background()), store.ErrReplaced) })
}
