package helm

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/helm/helmtest"
)

func demoAt(t *testing.T, version, note string) []byte {
	return helmtest.Package(t, files{"Chart.yaml": "{apiVersion: v2, name: demo, version: " + version + "}", "note": note})
}

// fetchAnew uses a client of its own, which has nothing to share.
func fetchAnew(t *testing.T, repository, version, digest string, login map[string][]byte) (charts.Archive, error) {
	return newClient(t).Fetch(t.Context(), charts.Source{Repository: repository, Name: "demo", Version: version, Digest: digest}, login)
}

func wantArchive(t *testing.T, want []byte) func(charts.Archive, error) charts.Archive {
	return func(got charts.Archive, err error) charts.Archive {
		t.Helper()
		if err != nil || !bytes.Equal(got.Data, want) || got.Digest != charts.DigestOf(want) {
			t.Fatalf("got %s and %v, want %s", got.Digest, err, charts.DigestOf(want))
		}
		return got
	}
}

func basicLogin(password string) map[string][]byte {
	return map[string][]byte{"username": []byte("ann"), "password": []byte(password + "\n")}
}

func dockerLogin(hosts ...string) map[string][]byte {
	var entries []string
	for _, host := range hosts {
		entries = append(entries, fmt.Sprintf(`%q: {"auth": "YW5uOnNlc2FtZQ=="}`, host))
	}
	return map[string][]byte{".dockerconfigjson": []byte(`{"auths": {` + strings.Join(entries, ",") + `}}`)}
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func TestRegistry(t *testing.T) {
	registry := helmtest.StartRegistry(t, "ann", "sesame")
	first, second := demoAt(t, "1.0.0+build.1", "first"), demoAt(t, "1.0.0+build.1", "second")
	registry.Push(t, first)
	registry.Push(t, demoAt(t, "2.0.0-rc.1", ""))
	login := dockerLogin("other.example.com", registry.Host)
	fetched := wantArchive(t, first)(fetchAnew(t, registry.Repository, "1.0.0+build.1", "", login))
	wantArchive(t, first)(fetchAnew(t, registry.Repository+"/", "1.0.0+build.1", fetched.Digest, basicLogin("sesame")))

	newest, err := shared.Newest(t.Context(), charts.Source{Repository: registry.Repository, Name: "demo"}, login)
	if newest != "1.0.0+build.1" {
		t.Error(newest, err)
	}
	_, err = fetchAnew(t, registry.Repository, "3.0.0", "", login)
	wantError(t, err, charts.NotFound, "no version 3.0.0 of demo; its newest are 2.0.0-rc.1, 1.0.0+build.1")
	_, err = fetchAnew(t, registry.Repository+"/typo", "3.0.0", "", login)
	wantError(t, err, charts.NotFound, "has no chart demo")
	_, err = fetchAnew(t, registry.Repository, "2.0.0-rc.1", "", basicLogin("wrong"))
	wantError(t, err, charts.Denied, "check the login")
	_, err = fetchAnew(t, registry.Repository, "2.0.0-rc.1", "", dockerLogin("other.example.com"))
	wantError(t, err, charts.Denied, "no login for "+registry.Host)

	// The user's own logins are never read.
	home := t.TempDir()
	err = os.WriteFile(filepath.Join(home, "config.json"), login[".dockerconfigjson"], 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("DOCKER_CONFIG", home)
	t.Setenv("HELM_REGISTRY_CONFIG", filepath.Join(home, "config.json"))
	_, err = fetchAnew(t, registry.Repository, "2.0.0-rc.1", "", nil)
	wantError(t, err, charts.Denied, "name it in pullSecret")

	registry.Push(t, second)
	wantArchive(t, second)(fetchAnew(t, registry.Repository, "1.0.0+build.1", "", login))
	wantArchive(t, first)(fetchAnew(t, registry.Repository, "1.0.0+build.1", fetched.ManifestDigest, login))
	_, err = fetchAnew(t, registry.Repository, "1.0.0+build.1", fetched.Digest, login)
	wantError(t, err, charts.DigestMismatch, charts.DigestOf(second))
	_, err = fetchAnew(t, registry.Repository, "2.0.0-rc.1", fetched.ManifestDigest, login)
	wantError(t, err, charts.DigestMismatch, "change version and digest together")

	registry.Stop()
	_, err = fetchAnew(t, registry.Repository, "2.0.0-rc.1", "", login)
	wantError(t, err, charts.Unavailable)
}

func TestRegistryWithATokenService(t *testing.T) {
	registry, archive := helmtest.StartRegistry(t, "", ""), demoAt(t, "1.0.0", "")
	registry.Push(t, archive)
	var logins atomic.Int32
	tokens := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, given := r.BasicAuth()
		if given {
			logins.Add(1)
		}
		fmt.Fprintf(w, `{"token": "for-%s"}`, password)
	})
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry.Host})
	front := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer for-sesame" {
			proxy.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm=%q,service="test"`, tokens.URL))
		w.WriteHeader(http.StatusUnauthorized)
	})
	host, tokenHost := front.Listener.Addr().String(), tokens.Listener.Addr().String()
	_, err := fetchAnew(t, "oci://"+host+"/charts", "1.0.0", "", dockerLogin(host))
	wantError(t, err, charts.Denied, "give "+tokenHost+" an entry too")
	if logins.Load() > 0 {
		t.Error("the login went to another host")
	}
	wantArchive(t, archive)(fetchAnew(t, "oci://"+host+"/charts", "1.0.0", "", dockerLogin(host, tokenHost)))

	// An index may lead to a registry.
	index := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "entries: {demo: [{version: 1.0.0, urls: ['%s/demo:1.0.0']}]}", registry.Repository)
	})
	wantArchive(t, archive)(fetchAnew(t, index.URL, "1.0.0", "", nil))
}

func TestIndex(t *testing.T) {
	archives := [][]byte{demoAt(t, "v1.9.0", ""), demoAt(t, "1.10.0", ""), helmtest.Package(t, files{"Chart.yaml": "{apiVersion: v2, name: zebra, version: 3.0.0}"})}
	folder := helmtest.Index(t, archives)
	server := serve(t, http.StripPrefix("/stable", http.FileServer(http.Dir(folder))).ServeHTTP)
	repository := server.URL + "/stable"
	check := func() {
		t.Helper()
		wantArchive(t, archives[0])(fetchAnew(t, repository, "1.9.0", "", nil))
		_, err := fetchAnew(t, repository, "3.0.0", "", nil)
		wantError(t, err, charts.NotFound, "its newest are 1.10.0, v1.9.0")
	}
	write := func(name string, data []byte) {
		err := os.WriteFile(filepath.Join(folder, name), data, 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	check()
	// One that is too large to parse whole is cut up.
	text, _ := os.ReadFile(filepath.Join(folder, "index.yaml"))
	write("index.yaml", bytes.Replace(text, []byte("entries:\n"), []byte("entries:\n  big:\n"+strings.Repeat("  - demo:\n    - version: 1.9.0\n", 100_000)), 1))
	check()
	helmtest.Helm(t, "repo", "index", folder, "--json")
	check()

	_, err := fetchAnew(t, repository, "1.10.0", charts.DigestOf(archives[0]), nil)
	wantError(t, err, charts.DigestMismatch, "not the pinned")
	write("chart-1.tgz", demoAt(t, "1.10.0", "changed"))
	_, err = fetchAnew(t, repository, "1.10.0", "", nil)
	wantError(t, err, charts.DigestMismatch, "its index says")
	write("chart-1.tgz", make([]byte, charts.MaxArchiveBytes+1))
	_, err = fetchAnew(t, repository, "1.10.0", "", nil)
	wantError(t, err, charts.OverLimit, "8 MiB")
	_, err = fetchAnew(t, repository+"/typo", "1.10.0", "", nil)
	wantError(t, err, charts.NotFound, "no index.yaml")
	write("index.yaml", []byte("<html>Sign in</html>"))
	_, err = fetchAnew(t, repository, "1.10.0", "", nil)
	wantError(t, err, charts.InvalidChart, "not an index")
	_, err = fetchAnew(t, repository, "^1.9", "", nil)
	wantError(t, err, charts.InvalidChart, "not an exact version")
}

func TestLoginStaysWithItsHost(t *testing.T) {
	archive := demoAt(t, "1.0.0", "")
	folder := http.FileServer(http.Dir(helmtest.Index(t, [][]byte{archive})))
	elsewhere := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("the login followed a redirect")
		}
		folder.ServeHTTP(w, r)
	})
	var requests atomic.Int32
	handler := func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		_, password, _ := r.BasicAuth()
		switch {
		case password != "sesame":
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasSuffix(r.URL.Path, ".tgz"):
			http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusFound)
		default:
			folder.ServeHTTP(w, r)
		}
	}
	home := serve(t, handler)
	source := charts.Source{Repository: home.URL, Name: "demo", Version: "1.0.0"}
	var fetches sync.WaitGroup
	for range 50 {
		fetches.Go(func() {
			got, err := shared.Fetch(t.Context(), source, basicLogin("sesame"))
			if !bytes.Equal(got.Data, archive) {
				t.Error(err)
			}
		})
	}
	fetches.Wait()
	if requests.Load() != 2 {
		t.Errorf("50 fetches at once made %d requests", requests.Load())
	}
	_, err := shared.Fetch(t.Context(), source, nil)
	wantError(t, err, charts.Denied)
	_, err = shared.Fetch(t.Context(), source, map[string][]byte{"user": []byte("ann")})
	wantError(t, err, charts.Denied, "neither .dockerconfigjson nor")

	secure := httptest.NewTLSServer(http.HandlerFunc(handler))
	defer secure.Close()
	login := basicLogin("sesame")
	_, err = fetchAnew(t, secure.URL, "1.0.0", "", login)
	wantError(t, err, charts.Denied, "ca.crt")
	login["ca.crt"] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	_, err = fetchAnew(t, secure.URL, "1.0.0", "", login)
	wantError(t, err, charts.Denied, "not encrypted")
}

func TestBusyRepositoryIsTriedAgain(t *testing.T) {
	for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway} {
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
		for _, repository := range []string{server.URL, "oci://" + server.Listener.Addr().String()} {
			_, err := fetchAnew(t, repository, "1.0.0", "", nil)
			wantError(t, err, charts.Unavailable, http.StatusText(status))
		}
	}
}

func TestFolderIsReadOnlyWhereAllowed(t *testing.T) {
	repository := t.TempDir()
	older := demoAt(t, "0.9.0", "")
	for name, text := range map[string]string{
		"demo/Chart.yaml": "{apiVersion: v2, name: demo, version: 1.0.0}", "demo/.helmignore": "*.bak", "demo-0.9.0.tgz": string(older),
		"demo/templates/a.yaml": configMap("a", "x"), "demo/templates/a.bak": "{{",
	} {
		path := filepath.Join(repository, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		err := os.WriteFile(path, []byte(text), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	_, err := fetchAnew(t, repository, "1.0.0", "", nil)
	wantError(t, err, charts.InvalidChart, "helm push")

	client := newClient(t)
	client.ReadsFolders = true
	get := func(version string) (charts.Archive, error) {
		return client.Fetch(t.Context(), charts.Source{Repository: repository, Name: "demo", Version: version}, nil)
	}
	packaged, _ := get("1.0.0")
	wantArchive(t, packaged.Data)(get("1.0.0"))
	if got := namesOf(mustRender(t, charts.Request{Archive: packaged.Data, Release: "demo"}).Objects); got != "ConfigMap/a" {
		t.Error(got)
	}
	wantArchive(t, older)(get("0.9.0"))
	_, err = get("2.0.0")
	wantError(t, err, charts.NotFound, "its newest are 1.0.0, 0.9.0")
}
