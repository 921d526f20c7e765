package scrub

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/internal/kube"
)

// Scrubber cleans the text of one pod. It reads the pod's Secrets once, and only if there is text to clean.
type Scrubber struct {
	cluster kube.Cluster
	pod     *corev1.Pod
	// existed has the UIDs, by name, of optional Secrets that were there before the pod was made.
	existed map[string]string

	loaded bool
	values values
	// unknown says why the values that the pod may have read of a Secret are not known.
	unknown string
	err     error
}

// AnnotationOptionalSecrets on a Job has the UID of each optional Secret that existed at its start, by name.
// Nothing else would tell one that has gone, whose values its pod may quote, from one that never was.
const AnnotationOptionalSecrets = "reckon.dev/optional-secrets"

// For returns a pod's scrubber, which reads Secrets as the cluster's user.
// OptionalSecrets is the [AnnotationOptionalSecrets] of the pod's Job, or empty.
func For(cluster kube.Cluster, pod *corev1.Pod, optionalSecrets string) *Scrubber {
	s := &Scrubber{cluster: cluster, pod: pod}
	_ = json.Unmarshal([]byte(optionalSecrets), &s.existed) // any other text names no Secret
	return s
}

// Err is the passing trouble for which text was withheld, if asking again may help.
func (s *Scrubber) Err() error { return s.err }

// onlyNames matches the kubelet's messages that hold nothing but names. They are about Secrets that cannot be read.
var onlyNames = regexp.MustCompile(`^(MountVolume\.SetUp failed for volume "[-a-z0-9]+" : )?(` +
	`(secret|configmap) "[-.a-z0-9]+" not found|references non-existent (secret|config) key: [-.\w]+|` +
	`couldn't find key [-.\w]+ in (Secret|ConfigMap) [-a-z0-9]+/[-.a-z0-9]+)$`)

// Text returns a message or the tail of a log without the values, or a note that it is withheld.
// Parts of a value go too, so it must be given the text before anything cuts it further.
func (s *Scrubber) Text(ctx context.Context, text string) string {
	text = strings.TrimSpace(text)
	if text == "" {
		return ""
	}
	if onlyNames.MatchString(text) && !s.containerSaid(text) {
		return text
	}
	s.load(ctx)
	if s.unknown != "" {
		return "(its message is withheld, as " + s.unknown + ")"
	}
	return s.values.hide(text, true)
}

// Output returns a whole termination message as JSON: itself if it is JSON, and otherwise as
// a string. If it has to be withheld, the reason is returned in its place.
func (s *Scrubber) Output(ctx context.Context, message string) (output json.RawMessage, withheld string) {
	s.load(ctx)
	if s.unknown != "" {
		return nil, s.unknown
	}
	output = json.RawMessage(strings.TrimSpace(message))
	if !json.Valid(output) {
		quoted, _ := json.Marshal(s.values.hide(string(output), false))
		return quoted, ""
	}
	return jsonScalar.ReplaceAllFunc(output, s.hideScalar), ""
}

// jsonScalar matches each string and number of valid JSON.
var jsonScalar = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[-+.\deE]*`)

// hideScalar looks at a string as it decodes, so that no escape hides a value. A number that an expression could not read becomes a string.
func (s *Scrubber) hideScalar(scalar []byte) []byte {
	text, isString := string(scalar), scalar[0] == '"'
	if isString {
		_ = json.Unmarshal(scalar, &text) // it is part of valid JSON
	}
	hidden := s.values.hide(text, false)
	if hidden == text && (isString || kube.DecodesExactly(text)) {
		return scalar
	}
	quoted, _ := json.Marshal(hidden)
	return quoted
}

func (s *Scrubber) load(ctx context.Context) {
	if s.loaded {
		return
	}
	s.loaded = true
	secrets := map[string]*corev1.Secret{}
	for _, use := range kube.SecretsOf(&s.pod.Spec) {
		secret, read := secrets[use.Name]
		if !read {
			secret = s.read(ctx, use.Name)
			secrets[use.Name] = secret
		}
		switch {
		case s.unknown != "":
			return
		case secret != nil:
			s.take(secret, use.Keys)
		case (!use.Optional || s.existed[use.Name] != "") && s.hasRun():
			s.unknown = "Secret " + use.Name + " is gone"
			return
		}
	}
}

// read returns nil for a Secret that is absent or cannot be read.
func (s *Scrubber) read(ctx context.Context, name string) *corev1.Secret {
	secret := &corev1.Secret{}
	object, err := s.cluster.Get(ctx, kube.Name{Kind: kube.Kind{Version: "v1", Kind: "Secret"}, Namespace: s.pod.Namespace, Name: name})
	switch {
	case kube.Absent(err):
	case apierrors.IsForbidden(err):
		s.unknown = "Secret " + name + " may not be read"
	case err != nil:
		s.unknown, s.err = "Secret "+name+" cannot be read", fmt.Errorf("reading Secret %s: %w", name, err)
	case json.Unmarshal(object.Raw, secret) != nil:
		s.unknown = "Secret " + name + " cannot be read"
	default:
		return secret
	}
	return nil
}

func (s *Scrubber) take(secret *corev1.Secret, keys []string) {
	if len(keys) == 0 {
		keys = slices.Sorted(maps.Keys(secret.Data))
	}
	for _, key := range keys {
		if value := string(secret.Data[key]); !s.isOwnName(value) {
			s.values.add(value)
		}
	}
	// Times are in whole seconds, so only the UID shows a Secret that was replaced in the second of the start.
	earlier := s.existed[secret.Name]
	replaced := earlier != "" && earlier != string(secret.UID) && !secret.CreationTimestamp.Time.Before(s.started())
	if s.hasRun() && (replaced || lastChange(secret).After(s.started())) {
		s.unknown = "Secret " + secret.Name + " has changed since the container started"
	}
}

// isOwnName is true of a value that the pod's namespace or name already tells, such as a database's name.
func (s *Scrubber) isOwnName(value string) bool {
	return value == s.pod.Namespace || strings.HasPrefix(s.pod.Name, value+"-")
}

// lastChange is the latest time at which a Secret's values may have been written.
func lastChange(secret *corev1.Secret) time.Time {
	last := secret.CreationTimestamp.Time
	for _, entry := range secret.ManagedFields {
		if entry.Time == nil || entry.FieldsV1 == nil || !entry.Time.After(last) {
			continue
		}
		fields, _ := entry.FieldsV1.MarshalJSON()
		if bytes.Contains(fields, []byte(`"f:data"`)) || bytes.Contains(fields, []byte(`"f:stringData"`)) {
			last = entry.Time.Time
		}
	}
	return last
}

func (s *Scrubber) hasRun() bool { return !s.started().IsZero() }

func (s *Scrubber) states() []corev1.ContainerState {
	var states []corev1.ContainerState
	for _, container := range slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses) {
		states = append(states, container.State, container.LastTerminationState)
	}
	return states
}

func (s *Scrubber) containerSaid(text string) bool {
	return slices.ContainsFunc(s.states(), func(state corev1.ContainerState) bool {
		return state.Terminated != nil && strings.TrimSpace(state.Terminated.Message) == text
	})
}

// started is when the earliest run began that may have said something, or zero if there is none.
func (s *Scrubber) started() (earliest time.Time) {
	for _, state := range s.states() {
		var began time.Time
		switch {
		case state.Running != nil:
			began = state.Running.StartedAt.Time
		case state.Terminated != nil && state.Terminated.Message != "":
			began = state.Terminated.StartedAt.Time
		default:
			continue
		}
		// A node's clock may be behind, and a container that failed to start has no time.
		if began.Before(s.pod.CreationTimestamp.Time) {
			began = s.pod.CreationTimestamp.Time
		}
		if earliest.IsZero() || began.Before(earliest) {
			earliest = began
		}
	}
	return earliest
}

// The bounds of [LastLines].
const (
	maxLines     = 20
	maxLineBytes = 2048
)

// LastLines gives the end of scrubbed text, as lines.
func LastLines(text string) []string {
	if len(text) > maxLineBytes {
		text = "…" + strings.ToValidUTF8(text[len(text)-maxLineBytes:], "")
	}
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, " \t\r\n")
		if line != "" {
			lines = append(lines, strings.ReplaceAll(line, "\t", "    "))
		}
	}
	return lines[max(0, len(lines)-maxLines):]
}
