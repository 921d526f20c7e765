package devcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// An AuditEvent is one finished request in the audit log.
type AuditEvent struct {
	Verb                     string
	UserAgent                string
	User                     struct{ Username string }
	ObjectRef                struct{ APIGroup, Resource, Subresource, Namespace, Name string }
	ResponseObject           json.RawMessage
	RequestReceivedTimestamp time.Time
}

// AuditLogPath is the path of the audit log, which has one JSON event a line.
func (c *Cluster) AuditLogPath() string { return c.path("audit.log") }

// ReadAudit calls each with the events logged so far, in order. A request is
// logged just after it is answered.
func (c *Cluster) ReadAudit(each func(AuditEvent)) error {
	log, err := os.Open(c.AuditLogPath())
	if err != nil {
		return err
	}
	defer log.Close()
	for decoder := json.NewDecoder(log); ; {
		var event AuditEvent
		switch err := decoder.Decode(&event); {
		case err == nil:
			each(event)
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // the last line may be half written
			return nil
		default:
			return fmt.Errorf("%s: %w", log.Name(), err)
		}
	}
}
