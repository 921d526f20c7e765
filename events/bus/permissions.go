package bus

import (
	"cmp"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
)

// readerInbox is where replies to the [Reader] must arrive, since it may not hear those to others.
const readerInbox = "_INBOX_reader"

// authenticator decides who may connect to the embedded server, and what each may then do.
type authenticator struct {
	options     EmbedOptions
	credentials *Credentials
}

// Check implements [server.Authentication].
func (a authenticator) Check(client server.ClientAuthentication) bool {
	given := client.GetOpts()
	if same(given.Token, a.options.Token) || given.Username == a.options.User && same(given.Password, a.options.Password) {
		return true
	}
	user := User(given.Username)
	permissions, known := permissionsOf(user, cmp.Or(a.options.Prefix, store.DefaultPrefix))
	if !known || !same(given.Password, a.credentials.Password(user)) {
		return false
	}
	client.RegisterUser(&server.User{Username: given.Username, Permissions: permissions})
	return true
}

// permissionsOf gives nil for a user that may do anything.
func permissionsOf(user User, prefix string) (permissions *server.Permissions, known bool) {
	allow := func(subjects ...string) *server.SubjectPermission {
		return &server.SubjectPermission{Allow: append([]string{}, subjects...)}
	}
	switch user {
	case worker, Admin:
		return nil, true
	case Reader:
		// A recorder may keep its stream beside the installation's, under any prefix.
		return &server.Permissions{
			Publish: allow("*.lease.list", "*.hub.*.diagnose", "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.MSG.GET.*",
				"$JS.API.CONSUMER.CREATE.*.>", "$JS.API.CONSUMER.MSG.NEXT.*.*"),
			Subscribe: allow(readerInbox+".>", "*.observed.>", "*.history.>"),
		}, true
	case Handler:
		return &server.Permissions{
			Publish: allow(), Subscribe: allow(prefix + ".call.>"),
			Response: &server.ResponsePermission{MaxMsgs: server.DEFAULT_ALLOW_RESPONSE_MAX_MSGS, Expires: server.DEFAULT_ALLOW_RESPONSE_EXPIRATION},
		}, true
	}
	target, isAgent := strings.CutPrefix(string(user), agentPrefix)
	if !isAgent || target == events.Local || len(validation.IsDNS1123Subdomain(target)) > 0 {
		return nil, false
	}
	own := func(kind string) string {
		return prefix + "." + kind + "." + strings.ReplaceAll(target, ".", "~") + ".>"
	}
	stream := strings.ToUpper(prefix) + "_OBSERVATIONS"
	return &server.Permissions{
		Publish: allow(own("hub"), own("observed"), own("cursor"), own("blob.observed"),
			"$JS.API.DIRECT.GET."+stream+"."+own("cursor"), "$JS.API.DIRECT.GET."+stream+"."+own("blob.observed"),
			"$JS.API.CONSUMER.CREATE."+stream+".*."+own("observed"), "$JS.API.CONSUMER.MSG.NEXT."+stream+".*"),
		Subscribe: allow(own("agent")),
	}, true
}
