package kubeclient_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/internal/kube/kubeclient"
)

func TestForward(t *testing.T) {
	t.Parallel()
	c := clustertest.Shared(t)
	namespace := c.Namespace(t)
	c.Apply(t, namespace, `
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {nodeName: stand-in, containers: [{name: main, image: web}]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: forward}
rules: [{apiGroups: [""], resources: [pods/portforward], verbs: [create]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: forward}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forward}
subjects: [{kind: User, name: creator}]`)
	page := strings.Repeat("long page ", 100_000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }))
	defer server.Close()
	defer c.StandIn().Expose(namespace, "web", 80, server.Listener.Addr().String())()
	fetch := func(user, pod string, port int) (string, error) {
		config := c.Config()
		config.Impersonate.UserName = user
		client, err := kubeclient.New(config)
		if err != nil {
			return "", err
		}
		conn, err := client.Forward(t.Context(), namespace, pod, port)
		if err != nil {
			return "", err
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n") // The read says why a write failed.
		answer, err := io.ReadAll(conn)
		return string(answer), err
	}

	// A WebSocket needs the verb get, so the second user goes by SPDY.
	for _, user := range []string{"", "creator"} {
		var answer string
		clustertest.Eventually(t, "a port-forward as "+user, func() (err error) {
			answer, err = fetch(user, "web", 80)
			return err
		})
		if !strings.HasSuffix(answer, page) {
			t.Errorf("user %q got %d bytes, of a page of %d", user, len(answer), len(page))
		}
	}
	if _, err := fetch("", "web", 81); err == nil || !strings.Contains(err.Error(), "connection refused") {
		t.Errorf("a closed port gave %v", err)
	}
	if _, err := fetch("", "absent", 80); !apierrors.IsNotFound(err) {
		t.Errorf("a missing pod gave %v", err)
	}
	if _, err := fetch("stranger", "web", 80); !apierrors.IsForbidden(err) {
		t.Errorf("a user with no rights got %v", err)
	}
}
