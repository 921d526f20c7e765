package store

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
)

// everyWorker stands in place of a bucket for observations that all workers read.
const everyWorker = "all"

// token turns any text into one subject token, reversibly: "_" is the empty
// text, "~" a dot, and other bytes outside [A-Za-z0-9-] are percent-encoded.
func token(text string) string {
	if text == "" {
		return "_"
	}
	out := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', c == '-':
			out = append(out, c)
		case c == '.':
			out = append(out, '~')
		default:
			out = fmt.Appendf(out, "%%%02X", c)
		}
	}
	return string(out)
}

func untoken(token string) (string, error) {
	if token == "_" {
		return "", nil
	}
	return url.PathUnescape(strings.ReplaceAll(token, "~", "."))
}

// maxSubject leaves room, in the server's 4 kB protocol line, for a blob's tokens and a reply subject.
const maxSubject = 2048

func (s *Store) subject(tokens ...string) string {
	return s.options.Prefix + "." + strings.Join(tokens, ".")
}

func bucketToken(bucket uint8) string { return hex.EncodeToString([]byte{bucket}) }

func bucketTokens(buckets []uint8) []string {
	var tokens []string
	for _, bucket := range slices.Compact(slices.Sorted(slices.Values(buckets))) {
		tokens = append(tokens, bucketToken(bucket))
	}
	return tokens
}

// rolloutToken stands in place of a bucket and a namespace, so that no pattern for instances' histories matches a rollout's.
const rolloutToken = "rollout"

func (s *Store) historySubject(id events.HistoryID) string {
	if id.Rollout {
		return s.subject("history", rolloutToken, token(string(id.Key)), token(id.Incarnation))
	}
	return s.subject("history", bucketToken(id.Key.Bucket()), token(id.Namespace), token(string(id.Key)), token(id.Incarnation))
}

func parseHistorySubject(subject string) (events.HistoryID, error) {
	tokens := strings.Split(subject, ".")
	isRollout := len(tokens) == 5 && tokens[2] == rolloutToken
	if isRollout {
		tokens = slices.Insert(tokens, 3, token(""))
	}
	if len(tokens) != 6 {
		return events.HistoryID{}, fmt.Errorf("%q is not the subject of a history", subject)
	}
	for i := 3; i < len(tokens); i++ {
		var err error
		if tokens[i], err = untoken(tokens[i]); err != nil {
			return events.HistoryID{}, fmt.Errorf("%q is not the subject of a history: %w", subject, err)
		}
	}
	return events.HistoryID{Namespace: tokens[3], Key: events.Key(tokens[4]), Incarnation: tokens[5], Rollout: isRollout}, nil
}

// Filter selects histories. The zero value selects those of all instances.
type Filter struct {
	// Rollouts selects Workflows' rollout histories instead. Buckets and Namespace then do not apply.
	Rollouts bool
	// Buckets is nil for every bucket. An empty slice selects nothing.
	Buckets []uint8
	// Namespace is nil for every namespace, and points to "" for cluster-scoped instances.
	Namespace *string
	// Key selects the incarnations of one name.
	Key events.Key
	// Unfinished lets [Store.Scan] pass over the histories whose last record was final, which are most of them.
	Unfinished bool
	// Damaged makes [Store.Scan] and [Store.Follow] give the zero record for one that cannot be read, and go on.
	Damaged bool
}

func (s *Store) historySubjects(filter Filter) []string {
	buckets, namespace, key := bucketTokens(filter.Buckets), "*", "*"
	if filter.Buckets == nil || len(buckets) == events.Buckets {
		buckets = []string{"*"}
	}
	if filter.Namespace != nil {
		namespace = token(*filter.Namespace)
	}
	if filter.Key != "" {
		key = token(string(filter.Key))
		if filter.Buckets == nil {
			buckets = []string{bucketToken(filter.Key.Bucket())}
		}
	}
	if filter.Rollouts {
		return []string{s.subject("history", rolloutToken, key, "*")}
	}
	subjects := make([]string, len(buckets))
	for i, bucket := range buckets {
		subjects[i] = s.subject("history", bucket, namespace, key, "*")
	}
	return subjects
}

func kindToken(group, kind string) string {
	if group == "" {
		return token(kind)
	}
	return token(kind + "." + group)
}

func (s *Store) watchSubject(watch events.Watch, part, object string) string {
	return s.subject("observed", token(watch.Target), part, token(string(watch.Role)), kindToken(watch.Group, watch.Kind), object)
}

func (s *Store) observationSubject(observation events.Observation) string {
	if observation.Change == events.Compared {
		return s.watchSubject(observation.Watch, everyWorker, "compared")
	}
	part := everyWorker
	if observation.Instance != "" {
		part = bucketToken(observation.Instance.Bucket())
	}
	return s.watchSubject(observation.Watch, part, string(observation.Ref().Key()))
}

func (s *Store) cursorSubject(watch events.Watch) string {
	return s.subject("cursor", token(watch.Target), token(string(watch.Role)), kindToken(watch.Group, watch.Kind))
}

// blobSubject is the stem of the blobs that belong to the messages on a subject.
func (s *Store) blobSubject(owner string) string {
	return s.subject("blob") + strings.TrimPrefix(owner, s.options.Prefix)
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Subjects is the wildcard under which a NATS client receives a watch's observations.
func (s *Store) Subjects(watch events.Watch) string { return s.watchSubject(watch, "*", "*") }
