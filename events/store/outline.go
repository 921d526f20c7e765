package store

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/reckon-dev/reckon/events"
)

// outlineHeader repeats all of an observation but its watch, which is in the subject, and its object,
// which ends the payload. So a reader need not decode the payload, and a comparison need not fetch it.
const outlineHeader = "Reckon-Observation"

// The header's fields, which spaces separate. Texts are written as in a subject.
const (
	fieldFormat = iota
	fieldEpoch
	fieldVersion
	fieldTime
	fieldObjectSize
	fieldGap
	fieldChange
	fieldNamespace
	fieldName
	fieldUID
	fieldInstance
	fieldDigest
	fieldTrace
	outlineFields
)

func writeOutline(o *events.Observation) string {
	var nanoseconds int64
	if !o.Time.IsZero() {
		nanoseconds = o.Time.UnixNano()
	}
	fields := [outlineFields]string{
		fieldFormat: strconv.Itoa(o.Format), fieldEpoch: strconv.FormatInt(o.Epoch, 10), fieldVersion: strconv.FormatUint(o.ResourceVersion, 10),
		fieldTime: strconv.FormatInt(nanoseconds, 10), fieldObjectSize: strconv.Itoa(len(o.Object)), fieldGap: strconv.FormatBool(o.Gap),
		fieldChange: token(string(o.Change)), fieldNamespace: token(o.Namespace), fieldName: token(o.Name), fieldUID: token(o.UID),
		fieldInstance: token(string(o.Instance)), fieldDigest: token(o.Digest), fieldTrace: token(o.Trace),
	}
	return strings.Join(fields[:], " ")
}

// readOutline leaves the watch empty. It reports false if only the payload can tell, as in any other format than this release's.
func readOutline(msg *message) (o events.Observation, objectSize int, ok bool) {
	var fields [outlineFields]string
	rest := msg.Header.Get(outlineHeader)
	for i := range fields {
		fields[i], rest, _ = strings.Cut(rest, " ")
	}
	ok = fields[outlineFields-1] != ""
	number := func(field int) int64 {
		value, err := strconv.ParseInt(fields[field], 10, 64)
		ok = ok && err == nil && value >= 0
		return value
	}
	// A reader keeps these texts, and must not keep the whole header with them.
	text := func(field int) string {
		value, err := untoken(fields[field])
		ok = ok && err == nil
		return strings.Clone(value)
	}
	o = events.Observation{
		Format: int(number(fieldFormat)), Epoch: number(fieldEpoch), ResourceVersion: uint64(number(fieldVersion)), Gap: fields[fieldGap] == "true",
		Change: events.Change(text(fieldChange)), Namespace: text(fieldNamespace), Name: text(fieldName), UID: text(fieldUID),
		Instance: events.Key(text(fieldInstance)), Digest: text(fieldDigest), Trace: text(fieldTrace),
	}
	if nanoseconds := number(fieldTime); nanoseconds != 0 {
		o.Time = time.Unix(0, nanoseconds).UTC()
	}
	objectSize = int(number(fieldObjectSize))
	return o, objectSize, ok && o.Format == events.Format
}

// localWatches finds the watch in the subject of one of the hub's own observations. All of a watch's observations share its texts.
type localWatches map[string]events.Watch

// of reports false for any other subject.
func (known localWatches) of(subject string) (events.Watch, bool) {
	_, rest, _ := strings.Cut(subject, ".")
	rest, isLocal := strings.CutPrefix(rest, "observed."+events.Local+".")
	_, rest, _ = strings.Cut(rest, ".")
	roleAndKind := rest[:max(strings.LastIndexByte(rest, '.'), 0)]
	if watch, found := known[roleAndKind]; found || !isLocal {
		return watch, isLocal
	}
	role, kindAndGroup, _ := strings.Cut(roleAndKind, ".")
	kindAndGroup, err := untoken(kindAndGroup)
	if err != nil {
		return events.Watch{}, false
	}
	kind, group, _ := strings.Cut(kindAndGroup, ".")
	known[roleAndKind] = events.Watch{Target: events.Local, Role: events.Role(role), Group: group, Kind: kind}
	return known[roleAndKind], true
}

// fromHeader gives an observation without a pass over its payload. It reports false for an agent's, which must be checked.
func (known localWatches) fromHeader(msg *message, payload []byte) (events.Observation, bool) {
	watch, isLocal := known.of(msg.Subject)
	if !isLocal {
		return events.Observation{}, false
	}
	observation, size, ok := readOutline(msg)
	end := len(payload) - len("}")
	if !ok || size > end {
		return events.Observation{}, false
	}
	observation.Watch = watch
	if size > 0 {
		observation.Object = bytes.Clone(payload[end-size : end])
	}
	return observation, true
}

var errNeedsPayload = errors.New("the headers do not tell enough")

// Outlines gives a watch's observations without their objects, in stream order: those after a sequence or,
// after 0, those that [Store.LastObservations] gives. It may start again, so an earlier one may follow a later; the last to come is the last stored.
func (s *Store) Outlines(ctx context.Context, watch events.Watch, after uint64, each func(events.Observation)) error {
	if err := s.checkTarget(watch.Target); err != nil {
		return err
	}
	subjects := []string{s.Subjects(watch)}
	headers := reader{stream: s.observations, subjects: subjects, after: after, latest: true, headersOnly: true, each: func(msg *message) error {
		outline, objectSize, ok := readOutline(msg)
		// A large object is in pieces, which may have gone.
		if !ok || !s.isSmall(objectSize) {
			return permanent(errNeedsPayload)
		}
		outline.Watch = watch
		each(outline)
		return nil
	}}
	if err := headers.run(ctx); !errors.Is(err, errNeedsPayload) {
		return err
	}
	payloads := reader{stream: s.observations, subjects: subjects, after: after, latest: true}
	payloads.each = s.eachObservation(ctx, func(observation events.Observation) error {
		observation.Object = nil
		each(observation)
		return nil
	})
	return payloads.run(ctx)
}
