//go:build realnode

package realnode

import "strings"

const lastRun = "{.status.summary.run}"

// change applies a Workflow, and waits until the instance has seen it and is in a state.
func (db *database) change(workflow, state string) {
	db.Helper()
	db.define(workflow)
	revision := db.get("workflow/postgres", "{.status.revision}")
	db.eventually("the instance to see revision "+revision, func() error {
		lines := strings.Split(db.reckon("history", orders, "-o", "jsonl"), "\n")
		for i := len(lines) - 1; i >= 0; i-- {
			if strings.Contains(lines[i], `"revision":`) {
				return contains(lines[i], revision)
			}
		}
		return contains("", revision)
	})
	db.await(orders, state)
}

func (db *database) diff(workflow string) (string, error) {
	return db.try(workflow, "reckon", "diff", "--summary", "-")
}

func mendADescription(db *database) {
	db.undisturbed(func() {
		run := db.get(orders, lastRun)
		db.change(db.workflow("Replaces all the data", "Replaces the data"), "idle")
		db.change(db.workflow(), "idle")
		db.want("the last run", db.get(orders, lastRun), run)
	})
}

func renameAFieldAndAStep(db *database) {
	db.undisturbed(func() {
		for _, edit := range []struct{ old, new, named string }{
			{"backupDays", "keepDays", "backupDays"},
			{"- name: init\n", "- name: format\n", "formerly"},
		} {
			workflow := db.workflow(edit.old, edit.new)
			if edit.named == "formerly" {
				workflow = strings.ReplaceAll(workflow, "deploy.?init", "deploy.?format")
			}
			name := db.submit(workflow)
			db.want("the Workflow's Ready", db.get(name, condition("Ready", "status")), "False")
			db.wantText(db.get(name, "{.status.problems}"), edit.named)
			db.change(db.workflow(), "idle")
		}
		db.want("spec.backupDays", db.get(orders, "{.spec.backupDays}"), "7")
	})
}

// wantAsked requires that an edit waits for approval, naming an object, and that taking it back leaves no trace.
func (db *database) wantAsked(workflow, object string) {
	db.Helper()
	objects := db.kubectl("get", "pvc,secrets", "-o", "name")
	db.undisturbed(func() {
		_, differs := db.diff(workflow)
		db.wantFailure(differs, "approval", object)
		db.change(workflow, "approval")
		db.wantText(db.reckon("why", orders), object)
		db.change(db.workflow(), "idle")
	})
	db.wantKept()
	db.want("the claims and Secrets", db.kubectl("get", "pvc,secrets", "-o", "name"), objects)
}

func renameTheSecret(db *database) {
	db.wantAsked(db.workflow("}-credentials", "}-login"), "orders-credentials")
}

func renameTheClaim(db *database) {
	renamed := db.workflow("}-data", "}-pgdata")
	db.wantAsked(renamed, "orders-data")

	// Even a person who agrees to an empty volume can go back to the old one.
	db.change(renamed, "approval")
	db.reckon("approve", orders, "--wait", timeout)
	db.want("the table", db.sql("SELECT to_regclass('orders')"), "")
	db.change(db.workflow(), "approval")
	db.reckon("approve", orders, "--wait", timeout)
	db.wantServing()
}

// unretained takes `deletion: Retain` off the claims and the Secret, so that only the defaults protect them.
var unretained = []string{"      deletion: Retain\n", ""}

func dropAClaim(db *database) {
	db.change(db.workflow(unretained...), "idle")
	db.wantAsked(db.workflow(append(unretained, "- id: backups\n", "- id: backups\n      when: ${self.spec.backupSchedule != ''}\n")...), "orders-backups")
}

func deleteTheSecret(db *database) {
	db.kubectl("delete", "secret/orders-credentials")
	db.await(orders, "stalled")
	db.wantText(db.reckon("why", orders), "orders-credentials", "reckon approve")
	if db.exists("secret/orders-credentials") {
		db.Fatal("new passwords were made unasked")
	}
	db.reckon("approve", orders)
	db.kubectl("wait", "--for=create", "secret/orders-credentials", timeout)
	db.awaitValue("statefulset/orders", `{.spec.template.spec.containers[0].env[?(@.name=="SECRET_UID")].value}`, db.get("secret/orders-credentials", "{.metadata.uid}"))
	db.kubectl("rollout", "status", "statefulset/orders", timeout)
	db.kubectl("wait", "--for=condition=Ready", orders, timeout)
	db.wantServing()
}

func deleteTheClaim(db *database) {
	taken := db.backUp()
	db.kubectl("delete", "pvc/orders-data", "--wait=false")
	// Kubernetes keeps a claim while any pod names it.
	db.kubectl("delete", "pods", "--all", "--wait=false")
	db.kubectl("wait", "--for=delete", "pvc/orders-data", timeout)
	db.await(orders, "stalled")
	db.wantText(db.reckon("why", orders), "orders-data", "reckon approve")
	if db.exists("pvc/orders-data") {
		db.Fatal("an empty claim was made unasked")
	}
	db.reckon("approve", orders)
	db.kubectl("wait", "--for=condition=Ready", orders, timeout)
	db.restore(taken)
}

// The garbage collector takes the script away, so the last dump cannot be taken.
func deleteInTheForeground(db *database) {
	password := db.password()
	db.change(db.workflow(unretained...), "idle")
	db.kubectl("delete", orders, "--cascade=foreground", timeout)
	db.wantText(db.reckon("why", orders), "orders-data was kept")
	db.define(db.workflow())
	db.takeOver(password)
}

func orphanWhileReckonIsDown(db *database) {
	db.change(db.workflow(unretained...), "idle")
	db.undisturbed(func() {
		db.whileReckonIsDown(func() {
			db.kubectl("delete", orders, "--cascade=orphan", "--wait=false")
			db.eventually("the garbage collector", func() error {
				return contains("owners: "+db.get("statefulset/orders", "{.metadata.ownerReferences}")+".", "owners: .")
			})
		})
		db.await(orders, "deleted")
		db.wantKept()
	})
	db.kubectl("delete", "statefulset/orders", "service/orders", "configmap/orders-scripts", "--cascade=foreground", timeout)
	db.define(db.workflow())
	db.takeOver(db.password())
}

func loseTheHistory(db *database) {
	db.undisturbed(func() {
		jobs := db.kubectl("get", "jobs", "-o", "name")
		db.loseHistories()
		db.awaitRecovery()
		db.await(orders, "idle")
		for job := range strings.FieldsSeq(db.kubectl("get", "jobs", "-o", "name")) {
			db.wantText(jobs, job)
		}
		db.backUp()
	})
}

func (db *database) awaitRecovery() {
	db.Helper()
	db.eventually("a new history", func() error {
		_, err := db.tryReckon("history", orders)
		return err
	})
}

func loseTheHistoryInARestore(db *database) {
	undo := db.slowToLoad()
	taken := db.backUp()
	db.write()
	db.reckon("run", orders, "restore", "--arg", "file="+taken.file)
	db.awaitLoading()
	db.loseHistories()
	db.awaitRecovery()

	// The restore goes on, or else the instance stalls and names it.
	_, stalled := db.tryReckon("wait", orders, "--for", "idle", timeout)
	if stalled != nil {
		db.wantText(db.reckon("why", orders), "restore", "reckon retry")
		db.want("the server's replicas", db.get("statefulset/orders", "{.spec.replicas}"), "0")
		db.reckon("retry", orders, "--wait", timeout)
	}
	db.rows = taken.rows
	db.wantServing()
	db.wantReplacedCopy(taken.rows + 1)
	undo()
}
