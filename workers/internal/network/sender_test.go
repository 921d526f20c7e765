package network

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/reckon-dev/reckon/deploy/local/devcluster"
	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

func TestRequests(t *testing.T) {
	cluster := clustertest.Isolated(t, devcluster.Options{BindPods: true})
	for name, test := range map[string]func(*rig){
		"services": testServices, "whose-secrets": testWhoseSecrets, "echoes": testEchoes, "statuses": testStatuses, "redirects": testRedirects, "bodies": testBodies,
	} {
		t.Run(name, func(t *testing.T) { test(newRig(t, cluster)) })
	}
}

const byValue = `{url: "http://${self.spec.value}/"}`

func testServices(r *rig) {
	namespace, podIP := r.instance.Namespace, ""
	r.apply(namespace, "Pod", "db-0", "spec: {hostname: db-0, subdomain: members, containers: [{name: main, image: db, ports: [{name: api, containerPort: 8080}]}]}")
	r.apply(namespace, "Service", "db", "spec: {selector: {app: db}, ports: [{port: 80, targetPort: api}]}")
	r.apply(namespace, "Service", "members", "spec: {clusterIP: None, selector: {app: db}}")
	r.apply(namespace, "Service", "empty", "spec: {selector: {app: none}, ports: [{port: 80}]}")
	r.apply(namespace, "Service", "alias", "spec: {type: ExternalName, externalName: other.example, selector: {app: db}}")
	r.apply(namespace, "Service", "manual", "spec: {ports: [{port: 80}]}")
	for _, service := range []string{"manual", "empty"} {
		r.apply(namespace, "Endpoints", service, "subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]")
	}
	clustertest.Eventually(r.t, "the pod to be ready", func() error {
		pod, _ := r.sender.Cluster.Get(r.t.Context(), kube.Name{Kind: kube.Kind{Version: "v1", Kind: "Pod"}, Namespace: namespace, Name: "db-0"})
		fields, _ := pod.Fields()
		podIP = kube.TextAt(fields, "status", "podIP")
		if !kube.Holds(fields, "Ready") {
			return fmt.Errorf("its status is %v", fields["status"])
		}
		return nil
	})

	r.wantSent(r.send(byValue, "db"), podIP+":8080", "GET db/")
	r.wantSent(r.send(byValue, "members."+namespace+".svc:2379"), podIP+":2379", ".svc:2379/")
	r.wantSent(r.send(byValue, "db-0.members."+namespace+".svc.cluster.local:2379"), podIP+":2379", ".local:2379/")
	r.wantSent(r.send(`{url: "http://api.platform.svc/"}`, ""), "api.platform.svc:80", "GET api.platform.svc/")
	r.wantUnsent(r.send(byValue, "db-1.members."+namespace+".svc"), events.Delayed, "no running pod with that hostname")
	r.wantUnsent(r.send(byValue, "db:81"), events.Delayed, "does not have that port, but [80]")
	r.wantUnsent(r.send(byValue, "typo"), events.Delayed, "Service typo in namespace "+namespace+" does not exist")
	r.wantUnsent(r.send(byValue, "empty"), events.Delayed, "no ready pod")
	r.wantUnsent(r.send(byValue, "alias"), events.Failed, "selects no pods")
	r.wantUnsent(r.send(byValue, "manual"), events.Failed, "selects no pods")
	r.wantUnsent(r.send(`{url: "http://alias.`+namespace+`.svc/"}`, ""), events.Failed, "selects no pods")
	r.wantUnsent(r.send(byValue, "db."+r.own+".svc"), events.Failed, "only a Service of its own namespace")

	r.instance.Namespace = ""
	r.wantUnsent(r.send(byValue, "db."+namespace+".svc"), events.Failed, "only a Service that it has made")
	r.instance.Namespace, r.user = namespace, "nobody"
	r.wantUnsent(r.send(byValue, "db"), events.Delayed, "is forbidden")

	r.user, r.sender.InCluster = "", false
	const post = `{url: "http://${self.spec.value}/", method: POST, headers: {Authorization: "${self.spec.value}"}}`
	r.wantUnsent(r.send(post, "db"), events.Delayed, "connection refused")
	r.t.Cleanup(r.cluster.StandIn().Expose(namespace, "db-0", 8080, r.mock.Listener.Addr().String()))
	r.wantSent(r.send(post, "db"), "", "POST db/ db")
	r.wantSent(r.send(byValue, "db-0.members."+namespace+".svc:8080"), "", ".svc:8080/")

	polls := func(request *events.HTTPRequest) { request.Polls = true }
	r.sender.StandIn = func(*corev1.Pod) string { return "" }
	r.wantUnsent(r.send(byValue, "db", polls), events.Returned, "a stand-in answered")
	r.sender.StandIn = func(*corev1.Pod) string { return `{"ok": false}` }
	if got := r.send(byValue, "db", polls); got.Outcome != events.Delayed || !strings.Contains(string(got.Output), `"body":{"ok":false}`) {
		r.t.Errorf("a stand-in's own answer is not left for until to judge: %v", got)
	}
}

func testWhoseSecrets(r *rig) {
	const (
		wholeURL = `{url: "${secretValue('hook', 'key')}"}`
		fixed    = `{url: "http://api.example.com/", headers: {Authorization: "${secretValue('token', 'key')}"}}`
		named    = `{url: "http://api.example.com/", headers: {Authorization: "${secretValue(self.spec.value, 'key')}"}}`
	)
	r.wantUnsent(r.send(wholeURL, ""), events.Delayed, "Secret/hook does not exist in namespace "+r.own+" or "+r.instance.Namespace)
	r.secret(r.instance.Namespace, "hook", "http://other.example/tenant")
	r.wantUnsent(r.send(wholeURL, ""), events.Failed, "put the Secret in Reckon's namespace")
	r.secret(r.own, "hook", "http://chat.example.com/hook\n")
	r.wantSent(r.send(wholeURL, ""), "chat.example.com:80", "GET chat.example.com/hook")

	r.secret(r.own, "token", "the administrator's\n")
	r.wantSent(r.send(fixed, ""), "api.example.com:80", "/ the administrator's")
	absent := "Secret/token does not exist in namespace " + r.instance.Namespace
	r.wantUnsent(r.send(named, "token"), events.Delayed, absent)
	r.wantUnsent(r.send(`{url: "http://${self.spec.value}/?${secretValue('token', 'key')}"}`, "db"), events.Delayed, absent)
	r.wantUnsent(r.send(`{url: "http://db/", body: "${secretValue('token', 'key')}"}`, ""), events.Delayed, absent)
	r.secret(r.instance.Namespace, "service", "http://db")
	r.wantUnsent(r.send(`{url: "${secretValue('service', 'key')}/?${secretValue('token', 'key')}"}`, ""), events.Delayed, absent)
	r.wantUnsent(r.send(`{url: "${secretValue('service', 'key')}"}`, ""), events.Delayed, "the Service that Secret service names does not exist")

	r.secret(r.instance.Namespace, "lines", "a\r\nX-Admin: 1")
	r.wantUnsent(r.send(named, "lines"), events.Failed, "line break")
	r.wantUnsent(r.send(`{url: "http://api.example.com/", headers: {X-Name: "${self.spec.value}"}}`, "a\nX-Admin: 1"), events.Failed, "line break")
	r.user = "nobody"
	r.wantUnsent(r.send(named, "lines"), events.Delayed, "may not be read")
}

func testEchoes(r *rig) {
	const password, hook = `Tr0ub/a<d>"or&é+3`, "/services/T01/Zq8vX2mK9pLw4Rt7"
	r.secret(r.instance.Namespace, "login", password)
	r.secret(r.own, "hook", "http://chat.example.com"+hook)
	inBase64 := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	inJSON := func(text string) string { return string(kube.Encode(text)) }
	everyByte := func(format string) func(string) string {
		return func(text string) (escaped string) {
			for _, letter := range text {
				escaped += fmt.Sprintf(format, letter)
			}
			return escaped
		}
	}
	for name, encode := range map[string]func(string) string{
		"plain": strings.TrimSpace, "upper": strings.ToUpper, "query": url.QueryEscape, "html": html.EscapeString, "base64": inBase64, "json": inJSON,
		"hex":         func(text string) string { return hex.EncodeToString([]byte(text)) },
		"basic":       func(text string) string { return inBase64("admin:" + text) },
		"twice":       func(text string) string { return url.QueryEscape(url.QueryEscape(text)) },
		"php":         func(text string) string { return strings.ReplaceAll(inJSON(inJSON(text)), "/", `\/`) },
		"base64-json": func(text string) string { return inBase64(inJSON(text)) },
		"entities":    everyByte("&#%d;"), "unicode": everyByte(`\u%04x`),
	} {
		for step, value := range map[string]string{
			`{url: "http://api.example.com/", body: "${secretValue('login', 'key')}"}`: password, `{url: "${secretValue('hook', 'key')}"}`: hook,
		} {
			echo := encode(value)
			for _, answer := range []struct {
				status int
				body   string
			}{{200, "got " + echo}, {200, string(kube.Encode(map[string]any{echo: []string{echo}, "id": "kept"}))}, {400, "bad " + echo}} {
				r.answerWith(func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("X-Echo", echo)
					w.WriteHeader(answer.status)
					fmt.Fprint(w, answer.body)
				})
				got := r.send(step, "")
				var output any
				_ = json.Unmarshal(got.Output, &output) // a failure has none
				shown := fmt.Sprint(output, got.Message)
				if strings.Contains(shown, echo[1:len(echo)-1]) || !strings.Contains(shown, events.Redacted) || strings.Contains(answer.body, "kept") != strings.Contains(shown, "id:kept") {
					r.t.Errorf("%s: %q is shown as %s", name, answer.body, shown)
				}
			}
		}
	}
}

func testStatuses(r *rig) {
	const post = `{url: "http://api.example.com/", body: a}`
	date := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		status           int
		retryAfter, body string
		polls, anyStatus bool
		want             string
	}{
		{status: 204, want: "returned  0"},
		{status: 200, body: strings.Repeat("a", 256<<10), want: "returned  0"},
		{status: 200, body: strings.Repeat("a", 256<<10+1), want: "failed OutputLost 0"},
		{status: 503, want: "delayed HTTPRetry 0"},
		{status: 429, retryAfter: "7", want: "delayed HTTPRetry 7"},
		{status: 409, retryAfter: date.Add(90 * time.Second).Format(http.TimeFormat), want: "delayed HTTPRetry 90"},
		{status: 503, retryAfter: "99999999999999999999", want: "delayed HTTPRetry 86400"},
		{status: 404, want: "failed HTTPFailed 0"},
		{status: 404, polls: true, want: "delayed HTTPRetry 0"},
		{status: 401, polls: true, want: "failed HTTPFailed 0"},
		{status: 401, polls: true, anyStatus: true, want: "delayed Condition 0"},
		{status: 202, polls: true, retryAfter: "3", want: "delayed Condition 3"},
	} {
		r.answerWith(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", date.Format(http.TimeFormat))
			w.Header().Set("Retry-After", c.retryAfter)
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		})
		got := r.send(post, "", func(request *events.HTTPRequest) { request.Polls, request.AnyStatus = c.polls, c.anyStatus })
		if brief := fmt.Sprint(got.Outcome, " ", got.Reason, " ", got.RetryAfter); brief != c.want {
			r.t.Errorf("%d with Retry-After %q and polls=%v gives %q, want %q", c.status, c.retryAfter, c.polls, brief, c.want)
		}
	}

	r.answerWith(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	if got := r.send(post, "", func(request *events.HTTPRequest) { request.Seconds = 1 }); got.Outcome != events.Delayed || !got.InDoubt {
		r.t.Errorf("a request with no answer is not in doubt: %v", got)
	}
	r.sender.Dial = func(context.Context, string, string) (net.Conn, error) { return nil, syscall.EHOSTUNREACH }
	r.wantUnsent(r.send(post, ""), events.Delayed, "cannot connect")
}

func testRedirects(r *rig) {
	r.answerWith(func(w http.ResponseWriter, request *http.Request) {
		var status int
		_, _ = fmt.Sscan(request.URL.Query().Get("status"), &status) // with none, it is the end
		if status != 0 {
			http.Redirect(w, request, request.URL.Query().Get("to"), status)
		}
	})
	redirected := func(method string, status int, to string) tried {
		return r.send(fmt.Sprintf(`{url: "http://api.example.com/?status=%d&to=${self.spec.value}", method: %s, body: a}`, status, method), to)
	}
	const twice = "api.example.com:80, api.example.com:80"
	r.wantSent(redirected("POST", 307, "/new"), twice, "POST api.example.com/new a")
	r.wantSent(redirected("POST", 303, "http://api.example.com:80/new"), twice, "/new")
	r.wantSent(redirected("GET", 301, "/new"), twice, "GET api.example.com/new")
	for to, want := range map[string]string{
		"http://other.example/": "another host", "//sub.api.example.com/": "another host", "http://api.example.com:81/": "another host",
		"https://api.example.com/": "another host", "/new": "turn the POST into a GET",
	} {
		if got := redirected("POST", 302, to); got.Outcome != events.Failed || !strings.Contains(got.Message, want) || got.dialled != "api.example.com:80" {
			r.t.Errorf("a redirect to %s gives %v", to, got)
		}
	}
}

func testBodies(r *rig) {
	r.secret(r.instance.Namespace, "login", `p"w&d`)
	const fields = `body: {name: "a-${self.spec.value}", count: "${1 + 1}", none: "${omit()}", login: "${secretValue('login', 'key')}"}}`
	const host = "api.example.com:80"
	r.wantSent(r.send(`{url: "http://api.example.com/", `+fields, `"},x=`), host, `POST api.example.com/ {"count":2,"login":"p\"w&d","name":"a-\"},x="}`)
	r.wantSent(r.send(`{url: "http://api.example.com/", headers: {content-type: application/x-www-form-urlencoded}, `+fields, "&x=1"), host, "count=2&login=p%22w%26d&name=a-%26x%3D1")
	r.wantSent(r.send(`{url: "http://me:${secretValue('login', 'key')}@api.example.com/"}`, ""), host, "Basic "+base64.StdEncoding.EncodeToString([]byte(`me:p"w&d`)))

	r.answerWith(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Set-Cookie", "session=1")
		w.Header()["Date"], w.Header()["Content-Type"] = nil, nil
		_, _ = io.Copy(w, request.Body) // the test sees what is missing
	})
	for sent, want := range map[string]string{
		`{"n": 12345678901234567}`: `{"n":12345678901234567}`, "[1e999]": `["1e999"]`, "{} and more": `"{} and more"`,
		"[9223372036854775807,9223372036854775808,1.5]":   `[9223372036854775807,"9223372036854775808",1.5]`,
		strings.Repeat("[", 65) + strings.Repeat("]", 65): strings.Repeat("[", 64) + `"[]"` + strings.Repeat("]", 64),
	} {
		got := r.send(`{url: "http://api.example.com/", body: "${self.spec.value}"}`, sent)
		if want := fmt.Sprintf(`{"status":200,"headers":{"content-length":"%d"},"body":%s}`, len(sent), want); string(got.Output) != want {
			r.t.Errorf("the output is %s, want %s", got.Output, want)
		}
	}
}
