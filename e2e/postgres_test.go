package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/engine"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/server/servertest"
)

// definePostgres applies the example with its nightly backup half a day away, so that none falls within the test.
func (k widgets) definePostgres() (backupHour int) {
	definition, err := os.ReadFile("../examples/postgres/workflow.yaml")
	if err != nil {
		k.t.Fatal(err)
	}
	backupHour = time.Now().UTC().Add(12 * time.Hour).Hour()
	k.Apply(strings.Replace(string(definition), `"0 3 * * *"`, fmt.Sprintf(`"0 %d * * *"`, backupHour), 1))
	return backupHour
}

func TestThePostgresExampleLivesItsWholeLife(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Shared(t), t}
	k.Object("v1", "Namespace", k.NS).Patch(`{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	backupHour := k.definePostgres()
	db := k.widget(k.ApplyFile("../examples/postgres/instance.yaml"))
	server, secret := k.Object("apps/v1", "StatefulSet", "orders"), k.Object("v1", "Secret", "orders-credentials")
	data := k.Object("v1", "PersistentVolumeClaim", "orders-data")
	serving := func(version string) {
		t.Helper()
		k.wantValue(server, "status.readyReplicas", "1")
		k.wantValue(k.Object("v1", "Pod", "orders-0"), "spec.containers.0.image", "postgres:"+version+"-bookworm")
		k.wantValue(db.Object, "status.version", version)
	}
	db.AwaitReady()
	serving("16.10")
	password, volume := k.value(secret, "data.password"), k.value(data, "spec.volumeName")
	if next := db.History().State.Schedules["backup"].Next; next.Hour() != backupHour {
		t.Errorf("the next backup is at %s", next)
	}

	t.Log("backup and restore")
	k.pods("orders-dump", devcluster.Behavior{Message: `{"file": "routine-1.sql.gz", "at": 1, "backups": ["routine-1.sql.gz"]}`})
	db.run("backup")
	db.AwaitField("status.lastBackup", "routine-1.sql.gz")
	k.wantValue(db.Object, "status.backups.0", "routine-1.sql.gz")
	restore := events.Request{Action: events.ActionRun, Plan: "restore", Args: map[string]string{"file": "routine-1.sql.gz"}}
	release := k.pods("orders-load", devcluster.Behavior{Hold: true})
	db.ask(restore)
	db.awaitWaiting("load", events.ReasonJobRunning)
	k.wantAbsent(k.Object("v1", "Pod", "orders-0"))
	k.wantValue(db.job("load"), "spec.template.spec.containers.0.command.3", "routine-1.sql.gz")
	release()
	db.awaitRun(3, engine.Succeeded)
	serving("16.10")
	mend := k.pods("orders-load", devcluster.Behavior{ExitCode: 1})
	db.ask(restore)
	db.awaitRun(5, engine.Succeeded)
	serving("16.10")
	mend()
	release = k.pods("orders-load", devcluster.Behavior{Hold: true})
	db.ask(restore)
	db.awaitWaiting("load", events.ReasonJobRunning)
	k.Eventually("its pod to start", func() error { return servertest.Equal("the Jobs", len(db.jobs()), 9) })
	db.do(events.ActionCancel)
	db.awaitRun(7, engine.Succeeded)
	serving("16.10")
	release()

	t.Log("an upgrade that fails")
	db.set(`"version": "17.6"`)
	db.awaitWaiting("confirm", events.ReasonApproval)
	serving("16.10")
	mend = k.pods("orders-load", devcluster.Behavior{ExitCode: 3})
	db.do(events.ActionApprove)
	db.AwaitCondition("Stalled", "step load")
	serving("16.10")
	k.wantValue(db.job("dump"), podImage, "postgres:16.10-bookworm")
	k.wantValue(db.job("load"), podImage, "postgres:17.6-bookworm")
	mend()

	t.Log("a major upgrade and a minor one")
	db.do(events.ActionRetry)
	for _, version := range []string{"17.6", "17.7"} {
		db.set(`"version": "` + version + `"`)
		db.awaitWaiting("confirm", events.ReasonApproval)
		db.do(events.ActionApprove)
		db.AwaitReady()
		serving(version)
	}
	db.set(`"memory": "1Gi"`)
	db.AwaitReady()

	db.Delete()
	db.AwaitGone()
	db.wantPlans("deploy, backup, restore, restore, start, restore, start, check, upgrade, rollback, check, upgrade, check, upgrade, deploy, delete")
	db.wantJobs("init, dump, check, load, swap, check, load, check, load, version, dump, load, version, dump, load, version, dump, dump")
	if left := k.Kubectl(t, "get", "jobs,statefulsets,services,secrets,pvc", "-n", k.NS, "-o", "name"); left !=
		"secret/orders-credentials\npersistentvolumeclaim/orders-backups\npersistentvolumeclaim/orders-data\n" {
		t.Errorf("what is left is\n%s", left)
	}

	k.ApplyFile("../examples/postgres/instance.yaml").AwaitReady()
	k.wantValue(data, "spec.volumeName", volume)
	if k.value(secret, "data.password") != password {
		t.Error("the password changed")
	}
}

// A moment is when a worker is killed, at each record of a history.
type moment int32

const (
	never moment = iota
	// afterAppend leaves the record's commands untried.
	afterAppend
	// beforeAppend comes after the effects of the record before, and loses their results.
	beforeAppend
)

// deadlyLog kills its worker, once for each position of each history.
type deadlyLog struct {
	*store.Store
	when   *atomic.Int32
	killed *sync.Map
	life   context.Context
	kill   func()
}

func (l deadlyLog) Append(ctx context.Context, id events.HistoryID, after uint64, record events.Record) (uint64, error) {
	when := moment(l.when.Load())
	if l.life.Err() != nil {
		return 0, l.life.Err()
	}
	if _, already := l.killed.Load(fmt.Sprint(id, record.Position)); already || when == never {
		return l.Store.Append(ctx, id, after, record)
	}
	if when == afterAppend {
		if _, err := l.Store.Append(ctx, id, after, record); err != nil {
			return 0, err
		}
	}
	l.killed.Store(fmt.Sprint(id, record.Position), true)
	l.kill()
	return 0, errors.New("killed")
}

// runMortalWorkers starts a new worker, with nothing in memory, whenever the log kills one.
func (k widgets) runMortalWorkers(log deadlyLog) {
	ctx, newWorker := k.t.Context(), startBridgeOnly(k.t, k.Rig)
	log.Store = writableStore(k.t, k.Rig)
	var running sync.WaitGroup
	k.t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx.Err() == nil {
			life, kill := context.WithCancel(ctx)
			log.life, log.kill = life, kill
			if err := newWorker(log).Run(life, log.Store, func() {}); err != nil {
				k.t.Errorf("a worker failed: %v", err)
			}
			kill()
		}
	})
}

func TestThePostgresUpgradeEndsTheSameIfItsWorkerIsKilledAtEveryRecord(t *testing.T) {
	t.Parallel()
	k := widgets{servertest.Isolated(t, devcluster.Options{}), t}
	log := deadlyLog{when: &atomic.Int32{}, killed: &sync.Map{}}
	k.runMortalWorkers(log)
	k.definePostgres()

	var want string
	for when, name := range []string{never: "undisturbed", afterAppend: "after", beforeAppend: "before"} {
		log.when.Store(int32(never))
		w := k.widget(k.Apply(`{apiVersion: examples.reckon.dev/v1, kind: Postgres, metadata: {name: ` + name + `}, spec: {version: "16.10"}}`))
		w.AwaitReady()
		secret := k.Object("v1", "Secret", name+"-credentials")
		password := k.value(secret, "data.password")
		log.when.Store(int32(when))
		first := w.History().State.Position + 1

		w.set(`"version": "17.6"`)
		w.awaitWaiting("confirm", events.ReasonApproval)
		w.do(events.ActionApprove)
		summary := w.AwaitReady().Summary
		w.job("load").AwaitField("metadata.finalizers", nil)
		w.awaitNoRequests()
		w.awaitState("rest", func(state *engine.State) bool { return len(state.Pending) == 0 })

		history := w.History()
		end := fmt.Sprintf("%+v %v %v\n", summary, history.Plans(), w.jobs())
		for _, entry := range history.State.Objects.Sorted() {
			object := k.Object(strings.TrimPrefix(entry.Object.Group+"/v1", "/"), entry.Object.Kind, entry.Object.Name)
			end += fmt.Sprintln(entry.Object.Kind, entry.Resource, entry.Job.Step, entry.Health,
				k.uid(object) == entry.UID, k.value(object, "spec.replicas"), k.value(object, podImage))
		}
		if moment(when) == never {
			want = end
			w.wantJobs("init, version, dump, load")
			k.wantValue(k.Object("v1", "Pod", name+"-0"), "spec.containers.0.image", "postgres:17.6-bookworm")
			continue
		}
		if end != want || k.value(secret, "data.password") != password {
			t.Errorf("killed %s each append, it ended with another password or as\n%s\nand undisturbed as\n%s", name, end, want)
		}
		for position := first; position <= history.State.Position; position++ {
			if _, killed := log.killed.Load(fmt.Sprint(history.State.Instance.History(), position)); !killed {
				t.Errorf("no worker was killed %s record %d", name, position)
			}
		}
		t.Logf("killed %s each of %d appends", name, history.State.Position-first+1)
	}
}
