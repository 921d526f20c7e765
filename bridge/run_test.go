package bridge_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/bridge"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func fieldsOf(t *testing.T, o events.Observation) map[string]any {
	return must(kube.Object{Raw: o.Object}.Fields())(t)
}

func TestARestartReplaysWhatWasMissedAndNothingElse(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	r.put("listed", 1)
	_, stop := r.start()
	first := r.expect("Seen listed=1 (gap)", "Compared")[0]
	if text := string(first.Object); first.Instance != first.Ref().Key() || strings.Contains(text, "fieldsV1") || !strings.Contains(text, `"manager":"reckon"`) {
		t.Errorf("got %s for instance %q", text, first.Instance)
	}
	r.put("watched", 1)
	r.put("a", 1)
	r.expect("Seen watched=1", "Seen a=1")
	stop()

	r.put("a", 2)
	r.put("a", 3)
	r.remove("a")
	// With the clock stopped, however slow the replay is, the comparison waits for it.
	clock := &clock{now: time.Now()}
	r.config.Now = clock.Now
	r.start()
	r.expect("Seen a=2", "Seen a=3", "Left a")
	clock.advance(time.Minute)
	if compared := r.expect("Compared")[0]; compared.Epoch != first.Epoch {
		t.Errorf("the epoch went from %d to %d", first.Epoch, compared.Epoch)
	}
}

func TestDeletionsAreFoundOnceTheWatchHasExpired(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	for _, name := range []string{"gone", "replaced", "same"} {
		r.put(name, 1)
	}
	_, stop := r.start()
	old := r.expect("Seen gone=1 (gap)", "Seen replaced=1 (gap)", "Seen same=1 (gap)", "Compared")[1]
	r.awaitWatch(1)
	stop()
	r.remove("gone")
	r.remove("replaced")
	r.put("replaced", 2)
	r.proxy.Gone(clustertest.Match{Verb: "watch", Times: 1})
	r.start()
	got := r.expect("Left replaced (gap)", "Seen replaced=2 (gap)", "Left gone (gap)", "Compared")
	left, seen := got[0], got[1]
	if left.UID != old.UID || seen.UID == old.UID || seen.Epoch != old.Epoch || old.ResourceVersion >= left.ResourceVersion || left.ResourceVersion >= seen.ResourceVersion {
		t.Errorf("%+v\nthen %+v\nthen %+v", old, left, seen)
	}
}

func TestASilentWatchIsReopened(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	r.config.Silence = 300 * time.Millisecond
	silence := r.proxy.Silence(watches)
	r.start()
	r.expect("Compared")
	silence.Wait(t, 1)
	r.put("a", 1)
	silence.Remove()
	r.expect("Seen a=1")
}

func TestABrokenConnectionCostsOneListOfMetadata(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	r.put("a", 1)
	r.start()
	r.expect("Seen a=1 (gap)", "Compared")
	r.awaitWatch(1)
	r.proxy.Reset()
	r.proxy.CutConnections()
	r.expect("Compared")
	if lists := r.proxy.Requests(clustertest.Match{Verb: "list"}); len(lists) != 1 || !strings.Contains(lists[0].Header.Get("Accept"), "PartialObjectMetadataList") {
		t.Errorf("got %v", lists)
	}
}

func TestThePeriodicComparisonFindsWhatAWatchNeverTold(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	r.config.ComparePeriod = 300 * time.Millisecond
	r.proxy.Silence(watches)
	r.start()
	r.expect("Compared")
	r.put("a", 1)
	clustertest.Eventually(t, "agreement", r.agrees)
}

func TestAnIdleWatchAsksForNothing(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	b, _ := r.start()
	r.expect("Compared")
	r.awaitWatch(1)
	r.proxy.Reset()
	b.Set([]events.Source{r.source, r.source})
	clustertest.Consistently(t, "quiet", time.Second, func() error {
		if sent, published := r.proxy.Requests(clustertest.Match{}), r.log.all(); len(sent)+len(published) > 0 {
			return fmt.Errorf("sent %v and published %v", sent, published)
		}
		return nil
	})
}

func TestAKindComesLateGoesAndComesAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, clustertest.Shared(t), events.RoleInstance)
	b, _ := r.start()
	r.expect("Compared")
	for range 2 {
		r.awaitProblem(b, func(err error) bool { return errors.Is(err, kube.ErrNoKind) })
		clustertest.Eventually(t, "an empty kind", func() error {
			for _, o := range r.last() {
				if o.Change == events.Seen {
					return fmt.Errorf("%s has outlived its kind", o.Name)
				}
			}
			return nil
		})
		r.install("")
		r.put("a", 1)
		clustertest.Eventually(t, "agreement", r.agrees)
		r.awaitProblem(b, none)
		silence := r.proxy.Silence(watches)
		r.cluster.Kubectl(t, "delete", "crd", "things."+r.source.Group)
		silence.Remove()
		r.proxy.CutConnections()
	}
	b.Set(nil)
	r.awaitProblem(b, none)
}

func TestAFailureIsNamedAndLosesNothing(t *testing.T) {
	r := installedRig(t, events.RoleShared)
	forbidden := r.proxy.Fail(clustertest.Match{Verb: "list"}, http.StatusForbidden)
	b, _ := r.start()
	r.awaitProblem(b, apierrors.IsForbidden)
	forbidden.Remove()
	r.expect("Compared")

	r.log.refuse(errors.New("the disk is full"))
	r.put("a", 1)
	r.awaitProblem(b, func(err error) bool { return err != nil && strings.Contains(err.Error(), "the disk is full") })
	r.log.refuse(nil)
	clustertest.Eventually(t, "agreement", r.agrees)
	r.awaitProblem(b, none)
}

var owners = []events.Key{events.Key("aa" + strings.Repeat("0", 30)), events.Key("aa" + strings.Repeat("1", 30)), events.Key("bb" + strings.Repeat("0", 30))}

func TestAChildFollowsItsLabel(t *testing.T) {
	r := installedRig(t, events.RoleChild)
	r.put("stranger", 1)
	r.putOwned("a", 1, owners[0])
	r.start()
	if seen := r.expect("Seen a=1 (gap)", "Compared")[0]; !strings.Contains(string(seen.Object), "fieldsV1") {
		t.Errorf("a child needs its managed fields: %s", seen.Object)
	}
	r.putOwned("a", 1, owners[2])
	r.putOwned("a", 1, "not.a.key")
	r.putOwned("a", 1, owners[1])
	r.put("a", 1)
	for i, o := range r.expect("Left a", "Seen a=1", "Left a", "Seen a=1", "Left a") {
		if want := owners[[]int{0, 2, 2, 1, 1}[i]]; o.Instance != want {
			t.Errorf("observation %d went to %s, not %s", i, o.Instance, want)
		}
	}
}

func TestSecretValuesAreNeverPublished(t *testing.T) {
	t.Parallel()
	const value = "correct-horse-battery"
	cluster := clustertest.Shared(t)
	namespace := cluster.Namespace(t)
	apply := func(name string) {
		secret := fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {%s: %s}}, stringData: {password: %s}}", name, events.LabelInstance, owners[0], value)
		must(cluster.TryKubectl("---\n"+secret, "apply", "-n", namespace, "-f", "-"))(t)
	}
	apply("listed")
	r := newRig(t, cluster, "")
	r.source.Group, r.source.Kind, r.source.Role = "", "Secret", events.RoleChild
	b, stop := r.start()
	r.awaitProblem(b, func(err error) bool { return err != nil && strings.Contains(err.Error(), "redaction key") })
	stop()

	r.config.Redactor = kube.Redactor{Key: []byte("key")}
	roles := []events.Role{events.RoleInstance, events.RoleChild, events.RoleReference, events.RoleShared}
	await := func(name string, count int) {
		clustertest.Eventually(t, "observations of "+name, func() error {
			if got := describe(r.log.all()); strings.Count(strings.Join(got, ","), name) < count {
				return fmt.Errorf("got %q", got)
			}
			return nil
		})
	}
	for _, r.source.Role = range roles {
		r.start()
	}
	await("Compared", len(roles))
	apply("watched")
	await("Seen watched", len(roles))
	for _, o := range r.log.all() {
		text := string(o.Object)
		if strings.Contains(text, value) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(value))) {
			t.Errorf("role %s published %s", o.Role, text)
		}
		if o.Change == events.Seen && o.Namespace == namespace && strings.Contains(text, `"password":"redacted:`) == (o.Role == events.RoleReference) {
			t.Errorf("role %s published %s", o.Role, text)
		}
	}

	// Built-in kinds are encoded differently in lists and watches, which must not pass for a change.
	r.log.mu.Lock()
	r.log.published = nil
	r.log.mu.Unlock()
	r.source.Role = events.RoleInstance
	must(0, bridge.NewTracker(r.config, r.source).Compare(t.Context()))(t)
	r.expect("Compared")
}

func TestTwoBridgesSettleOnOneEpoch(t *testing.T) {
	r := installedRig(t, events.RoleInstance)
	r.put("still", 1)
	// Both find the log empty before either lists.
	inLog := r.proxy.Hold(clustertest.Match{Verb: "list"})
	_, stop := r.start()
	r.config.Now = func() time.Time { return time.Now().Add(time.Hour) }
	r.start()
	inLog.Wait(t, 2)
	inLog.Release()
	for value := range 20 {
		r.put("a", value)
	}
	clustertest.Eventually(t, "agreement", r.agrees)
	stop()
	r.remove("a")
	clustertest.Eventually(t, "agreement", r.agrees)
}
