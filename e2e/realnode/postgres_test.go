//go:build realnode

package realnode

import (
	"strings"
	"testing"
)

// testPostgres takes one database through its life and its owner's mistakes. Each part leaves it serving,
// and one that fails takes the database with it, so that the next starts on a new one.
func testPostgres(u user) {
	var db *database
	u.Cleanup(func() {
		if db != nil {
			db.T = u.T
			db.leaveNamespace()
		}
	})
	for _, part := range []struct {
		name string
		test func(*database)
	}{
		{"backup-and-restore", backUpAndRestore},
		{"mistyped-file", mistypeTheFile},
		{"cancelled-restore", cancelARestore},
		{"mistyped-version", mistypeTheVersion},
		{"cancelled-upgrade", cancelAnUpgrade},
		{"upgrade-and-downgrade", upgradeAndDowngrade},
		{"deletion-and-take-over", deleteAndTakeOver},
		{"harmless-edit", mendADescription},
		{"breaking-edits", renameAFieldAndAStep},
		{"renamed-secret", renameTheSecret},
		{"renamed-claim", renameTheClaim},
		{"dropped-claim", dropAClaim},
		{"deleted-secret", deleteTheSecret},
		{"deleted-claim", deleteTheClaim},
		{"foreground-deletion", deleteInTheForeground},
		{"orphaned", orphanWhileReckonIsDown},
		{"lost-history", loseTheHistory},
		{"lost-history-in-a-restore", loseTheHistoryInARestore},
	} {
		u.Run(part.name, func(t *testing.T) {
			t.Cleanup(func() {
				if failed := db; failed != nil && t.Failed() {
					db = nil
					failed.leaveNamespace()
				}
			})
			if db == nil {
				db = &database{user: user{u.installation, t, u.namespace}.enterNamespace()}
				db.deploy()
			}
			db.T = t
			db.write()
			part.test(db)
		})
	}
}

func backUpAndRestore(db *database) {
	db.want("the user of a plain psql", db.kubectl("exec", server, "--", "psql", "-XAtc", "SELECT current_user"), "postgres")
	var taken backup
	db.undisturbed(func() { taken = db.backUp() })
	db.awaitValue(orders, "{.status.backups[0]}", taken.file)
	db.write()
	db.restore(taken)
	db.wantReplacedCopy(taken.rows + 1)
}

func mistypeTheFile(db *database) {
	db.undisturbed(func() {
		_, err := db.tryReckon("run", orders, "restore", "--arg", "file=lastest.sql.gz", "--wait", timeout)
		db.wantFailure(err, "there is no backup lastest.sql.gz")
		db.await(orders, "idle")
	})
}

// slowToLoad makes the dumps that are taken until undo take 20 seconds more to load. That is less than a pod's
// grace period, so a load that ignored its stop signal would finish.
func (db *database) slowToLoad() (undo func()) {
	db.Helper()
	db.sql("CREATE MATERIALIZED VIEW slow AS SELECT pg_sleep(CASE WHEN inet_server_port() IS NULL THEN 20 ELSE 0 END)::text")
	return func() { db.sql("DROP MATERIALIZED VIEW slow") }
}

// awaitLoading returns the pod of the step named load, once its own server is up.
func (db *database) awaitLoading() (pod string) {
	db.Helper()
	pod = db.awaitRunningPod(orders, "load")
	db.eventually("the load to begin", func() error { return contains(db.kubectl("logs", pod), "server started") })
	return pod
}

func cancelARestore(db *database) {
	undo := db.slowToLoad()
	taken := db.backUp()
	db.write()
	db.write()
	db.reckon("run", orders, "restore", "--arg", "file="+taken.file)
	pod := db.awaitLoading()
	// The finalizer keeps the pod for its exit code: 0 if it went on to the end, and 137 if it had to be killed.
	db.kubectl("patch", pod, "-p", `{"metadata": {"finalizers": ["example.com/test"]}}`)
	db.reckon("cancel", orders)
	const exitCode = "{.status.containerStatuses[0].state.terminated.exitCode}"
	db.kubectl("wait", pod, "--for=jsonpath="+exitCode, timeout)
	code := db.get(pod, exitCode)
	db.kubectl("patch", pod, "-p", `{"metadata": {"$deleteFromPrimitiveList/finalizers": ["example.com/test"]}}`)
	db.want("the load's exit code", code, "1")
	db.wantServing()

	db.reckon("retry", orders, "--wait", timeout)
	db.rows = taken.rows
	db.wantServing()
	db.wantReplacedCopy(taken.rows + 2)
	undo()
}

func mistypeTheVersion(db *database) {
	db.undisturbed(func() {
		db.setVersion("17.99")
		db.awaitStanding(orders, "postgres:17.99-bookworm")
		db.setVersion(db.version)
		db.await(orders, "idle")
	})
}

func cancelAnUpgrade(db *database) {
	undo := db.slowToLoad()
	db.setVersion(newVersion)
	db.await(orders, "approval")
	db.reckon("approve", orders)
	db.awaitLoading()
	db.reckon("cancel", orders)
	db.await(orders, "stalled")
	db.wantText(db.reckon("why", orders), "reckon run postgres/orders rollback")
	db.setVersion(db.version)
	db.wantServing()
	undo()
}

func upgradeAndDowngrade(db *database) {
	db.undisturbed(func() {
		db.setVersion(newVersion)
		db.await(orders, "approval")
		db.write()
		db.backUp()
	})
	db.write()
	db.upgrade()

	db.write()
	db.undisturbed(func() {
		db.setVersion(oldVersion)
		db.await(orders, "stalled")
		db.wantText(db.reckon("why", orders), "PostgreSQL 16 cannot load the data of 17")
		db.setVersion(newVersion)
		db.await(orders, "idle")
	})
}

func deleteAndTakeOver(db *database) {
	password, rows := db.password(), db.rows
	db.kubectl("delete", orders, timeout)
	db.want("what runs", db.kubectl("get", "statefulsets,jobs,services", "-o", "name"), "")
	db.takeOver(password)

	last := db.get(orders, "{.status.backups[0]}")
	if !strings.HasPrefix(last, "last-") {
		db.Fatalf("the newest backup is %q", last)
	}
	db.write()
	db.restore(backup{last, rows})
}

func testFullBackupsVolume(u user) {
	u = u.inNewNamespace()
	shell := u.startShell()
	inVolume := func(script string) string {
		u.Helper()
		output, err := shell("cd /small; " + script)
		u.must(err)
		return output
	}
	// A local provisioner does not hold a volume to its size, so the backups go on the shell's small one.
	u.apply(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: ` + u.namespace + `}
spec:
  claimRef: {namespace: ` + u.namespace + `, name: orders-backups}
  storageClassName: ` + u.get("storageclasses", "{.items[0].metadata.name}") + `
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {type: Directory, path: "/var/lib/kubelet/pods/` + u.get("pod/shell", "{.metadata.uid}") + `/volumes/kubernetes.io~empty-dir/small"}`)
	u.Cleanup(func() { u.kubectl("delete", "pv", u.namespace, "--wait=false") })
	db := &database{user: u}
	db.deploy()

	inVolume("touch routine-20200102-000000.sql.gz last-20200101-000000.sql.gz last-20200102-000000.sql.gz; ! cat /dev/zero >routine-20200101-000000.sql.gz")
	_, err := db.tryReckon("run", orders, "backup", "--wait", timeout)
	db.wantFailure(err, "the backups volume is full")
	inVolume("touch -t 202001010000 *")
	taken := db.backUp()
	db.want("the volume", inVolume("echo *"), "last-20200102-000000.sql.gz latest.sql.gz "+taken.file)

	inVolume("! cat /dev/zero >mine.sql.gz")
	db.reckon("run", orders, "list", "--wait", timeout)
	db.awaitValue(orders, "{.status.backups[0]}", "mine.sql.gz")
	db.write()
	db.setVersion(newVersion)
	db.upgrade()
	db.kubectl("delete", orders, timeout)
	db.wantKept()
}
