package rbac

import "github.com/reckon-dev/reckon/internal/kube"

var (
	event  = kube.Kind{Version: "v1", Kind: "Event"}
	secret = kube.Kind{Version: "v1", Kind: "Secret"}
)

// allowPodsOf grants what it takes to say why a kind's pods do not run, and to remove one that is in the way.
// Whoever may make pods can already read their namespace's Secrets.
func (g grants) allowPodsOf(kind kube.Kind) {
	switch kind.Group + "/" + kind.Kind {
	case "batch/Job":
		g.allow(pod, "", "list delete")
		g.allow(secret, "", "get") // to take their values out of what a container says
	case "/Pod":
		g.allow(secret, "", "get")
	case "apps/StatefulSet":
		g.allow(pod, "", "list delete")
	case "apps/Deployment", "apps/DaemonSet", "apps/ReplicaSet":
		g.allow(pod, "", "list")
	default:
		return
	}
	g.allow(event, "", "list")
}
