//go:build realnode

package realnode

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
)

const (
	orders = "postgres/orders"
	server = "pod/orders-0"

	oldVersion, newVersion = "16.10", "17.6"
)

// database is the PostgreSQL example's instance. It has one table, and keeps count of the rows that should be in it.
type database struct {
	user
	rows    int
	version string
}

func (db *database) deploy() {
	db.Helper()
	db.rows, db.version = 1000, oldVersion
	db.define(db.workflow())
	db.create(db.version)
	db.await(orders, "ready")
	db.sql("CREATE TABLE orders AS SELECT generate_series(1, 1000) AS id")
	db.wantServing()
}

// workflow is the example with each old text replaced by its new one.
func (db *database) workflow(oldNew ...string) string {
	db.Helper()
	text := db.read("examples/postgres/workflow.yaml")
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			db.Fatalf("the example has no %q", oldNew[i])
		}
		text = strings.ReplaceAll(text, oldNew[i], oldNew[i+1])
	}
	return text
}

// create leaves the schedule out, so that no backup falls within a test.
func (db *database) create(version string) {
	db.Helper()
	db.apply(strings.Replace(db.read("examples/postgres/instance.yaml"), oldVersion, version, 1) + "  backupSchedule: ''\n  backupDays: 7\n")
}

func (db *database) setVersion(version string) {
	db.Helper()
	db.set(orders, `"version": "`+version+`"`)
}

func (db *database) password() string {
	db.Helper()
	password, err := base64.StdEncoding.DecodeString(db.get("secret/orders-credentials", "{.data.password}"))
	db.must(err)
	return string(password)
}

// sql runs a statement as a client would: through the Service, with the Secret's password.
func (db *database) sql(statement string) (output string) {
	db.Helper()
	url := "postgres://app:" + db.password() + "@orders/app?connect_timeout=20"
	var err error
	db.eventually("the Service to lead to the server", func() error {
		output, err = db.tryKubectl("exec", server, "--", "psql", "-XAtc", statement, url)
		if err != nil && strings.Contains(err.Error(), "connection to server") && !strings.Contains(err.Error(), "FATAL") {
			return err
		}
		return nil
	})
	db.must(err)
	return output
}

// write adds a row, so that no earlier copy of the data can pass for the present one.
func (db *database) write() {
	db.Helper()
	db.sql("INSERT INTO orders VALUES (0)")
	db.rows++
}

func (db *database) wantRows() {
	db.Helper()
	got := db.sql("SELECT count(*) || ' rows on ' || split_part(current_setting('server_version'), ' ', 1) FROM orders")
	db.want("the data", got, fmt.Sprintf("%d rows on %s", db.rows, db.version))
	db.Log(got)
}

// wantServing waits until the instance is Ready and at rest, and counts the rows.
func (db *database) wantServing() {
	db.Helper()
	db.await(orders, "idle")
	db.wantRows()
}

// undisturbed requires that the server's container and its password last through an act.
func (db *database) undisturbed(act func()) {
	db.Helper()
	const container = "{.status.containerStatuses[0].containerID} {.metadata.deletionTimestamp}"
	before, password := db.get(server, container), db.password()
	act()
	db.want("the server's container", db.get(server, container), before)
	if db.password() != password {
		db.Fatal("the password changed")
	}
	db.wantRows()
}

// A backup is a file, and the number of rows in it.
type backup struct {
	file string
	rows int
}

func (db *database) backUp() backup {
	db.Helper()
	before := db.get(orders, "{.status.lastBackup}")
	db.reckon("run", orders, "backup", "--wait", timeout)
	taken := backup{rows: db.rows}
	db.eventually("status.lastBackup", func() error {
		taken.file = db.get(orders, "{.status.lastBackup}")
		if taken.file == before {
			return fmt.Errorf("it is still %q", before)
		}
		return nil
	})
	return taken
}

func (db *database) restore(from backup) {
	db.Helper()
	db.reckon("run", orders, "restore", "--arg", "file="+from.file, "--wait", timeout)
	db.rows = from.rows
	db.wantServing()
}

func (db *database) upgrade() {
	db.Helper()
	db.await(orders, "approval")
	db.reckon("approve", orders, "--wait", timeout)
	db.version = newVersion
	db.wantServing()
}

// wantReplacedCopy counts the rows in the newest of the directories that restores have set aside, as the README says to.
func (db *database) wantReplacedCopy(rows int) {
	db.Helper()
	const script = `copies=(/pg/data/*.replaced-*); export PGDATA=${copies[-1]} PGPORT=5433
		pg_ctl start --silent --log /tmp/copy.log --options "-k /tmp"
		psql -XAtc "SELECT count(*) FROM orders" app
		pg_ctl stop --silent`
	db.want("the rows that were replaced", db.kubectl("exec", server, "--", "bash", "-ec", script), strconv.Itoa(rows))
}

// takeOver requires that the instance is gone and its data kept, and creates it again.
func (db *database) takeOver(password string) {
	db.Helper()
	db.await(orders, "deleted")
	db.wantKept()
	db.create(db.version)
	db.wantServing()
	if db.password() != password {
		db.Fatal("the password changed")
	}
}

func (db *database) wantKept() {
	db.Helper()
	deleted := db.kubectl("get", "pvc/orders-data", "pvc/orders-backups", "secret/orders-credentials", "-o", "jsonpath={..deletionTimestamp}")
	db.want("deletions of the claims and the Secret", deleted, "")
}
