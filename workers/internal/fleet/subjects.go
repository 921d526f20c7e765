package fleet

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/events/store"
)

// format is the version of what hubs and agents say to each other.
const format = 1

// subjects are those of one target. Its agents hear only what is under
// PREFIX.agent.TARGET, and the hub hears them only under PREFIX.hub.TARGET.
type subjects struct{ prefix, target string }

func (s subjects) under(side string, tokens ...string) string {
	stem := []string{cmp.Or(s.prefix, store.DefaultPrefix), side, strings.ReplaceAll(s.target, ".", "~")}
	return strings.Join(append(stem, tokens...), ".")
}

func (s subjects) heartbeat() string  { return s.under("hub", "heartbeat") }
func (s subjects) assignment() string { return s.under("agent", "assignment") }
func (s subjects) diagnose() string   { return s.under("hub", "diagnose") }

// offer names the cluster, so that an agent in another one takes no share of the requests.
func (s subjects) offer(cluster string) string { return s.under("agent", "offer", cluster) }

func (s subjects) toHub(exchange string) string   { return s.under("hub", "exchange", exchange) }
func (s subjects) toAgent(exchange string) string { return s.under("agent", "exchange", exchange) }

// subjectTarget is taken from the subject, which NATS has authorized, and never from the message.
func subjectTarget(subject string) string {
	return strings.ReplaceAll(strings.Split(subject, ".")[2], "~", ".")
}

// InboxPrefix is where an agent's replies from JetStream should arrive, so that one permission covers all that it hears.
func InboxPrefix(prefix, target string) string {
	return subjects{prefix, target}.under("agent", "inbox")
}

// validID is true of a cluster's identity or an exchange's id that is safe as a subject's token.
func validID(id string) bool { return len(validation.IsDNS1123Label(id)) == 0 }
