package helm

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/reckon-dev/reckon/internal/charts"
)

// login is what a pull Secret gives for one repository. No other store of credentials is ever read.
type login struct {
	auth.Credential
	// home is the repository's address.
	home *url.URL
	// hosts are all that .dockerconfigjson names.
	hosts     []string
	hasConfig bool
}

// dockerHub is one registry under several names, the last of which is its token service.
var dockerHub = []string{"docker.io", "index.docker.io", "registry-1.docker.io", "auth.docker.io"}

func readLogin(secret map[string][]byte, home *url.URL) (login, error) {
	// A value that came from a file often ends in a newline.
	line := func(key string) string { return strings.TrimRight(string(secret[key]), "\r\n") }
	switch {
	case len(secret[".dockerconfigjson"]) > 0:
		return readDockerConfig(secret[".dockerconfigjson"], home)
	case line("username") != "" && line("password") != "":
		return login{home: home, Credential: auth.Credential{Username: line("username"), Password: line("password")}}, nil
	case secret == nil || (len(secret) == 1 && len(secret["ca.crt"]) > 0):
		return login{home: home}, nil
	}
	return login{}, charts.Errorf(charts.Denied, "the pull Secret has neither .dockerconfigjson nor both username and password; make it with `kubectl create secret docker-registry`")
}

func readDockerConfig(data []byte, home *url.URL) (login, error) {
	var config struct {
		Auths map[string]struct{ Auth, Username, Password, IdentityToken, RegistryToken string }
	}
	err := json.Unmarshal(data, &config)
	if err != nil {
		return login{}, charts.Errorf(charts.Denied, ".dockerconfigjson of the pull Secret is not valid; make it with `kubectl create secret docker-registry`")
	}
	result, longest := login{home: home, hasConfig: true}, -1
	for _, key := range slices.Sorted(maps.Keys(config.Auths)) {
		scheme, rest, hasScheme := strings.Cut(key, "://")
		if !hasScheme {
			scheme, rest = "", key
		}
		host, path, _ := strings.Cut(strings.TrimRight(rest, "/"), "/")
		if path == "v1" || path == "v2" {
			path = ""
		}
		result.hosts = append(result.hosts, host)
		covers := path == "" || strings.HasPrefix(home.Path+"/", "/"+path+"/")
		if !sameHost(host, home) || !covers || len(path) <= longest || (scheme == "https" && home.Scheme == "http") {
			continue
		}
		entry := config.Auths[key]
		if pair, err := base64.StdEncoding.DecodeString(entry.Auth); err == nil && len(pair) > 0 {
			entry.Username, entry.Password, _ = strings.Cut(string(pair), ":")
		}
		result.Credential = auth.Credential{Username: entry.Username, Password: entry.Password, RefreshToken: entry.IdentityToken, AccessToken: entry.RegistryToken}
		longest = len(path)
	}
	return result, nil
}

func (l login) isEmpty() bool { return l.Credential == auth.EmptyCredential }

// isHome reports whether an address has the repository's own scheme, host and port.
func (l login) isHome(address *url.URL) bool {
	if !sameHost(l.home.Host, address) {
		return false
	}
	if l.home.Scheme == "oci" {
		return address.Scheme != "http" || isLoopback(address)
	}
	return address.Scheme == l.home.Scheme || (address.Scheme == "oci" && l.home.Scheme == "https")
}

// mayGoTo also allows a registry's token service on another host, if the Secret names that too.
func (l login) mayGoTo(address *url.URL) bool {
	return l.isHome(address) || slices.ContainsFunc(l.hosts, func(host string) bool { return sameHost(host, address) })
}

func sameHost(host string, address *url.URL) bool {
	usualPort := ":443"
	if address.Scheme == "http" {
		usualPort = ":80"
	}
	a, b := strings.TrimSuffix(strings.ToLower(host), usualPort), strings.TrimSuffix(strings.ToLower(address.Host), usualPort)
	return a == b || (slices.Contains(dockerHub, a) && slices.Contains(dockerHub, b))
}
