package helm

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/reckon-dev/reckon/internal/charts"
)

const answerTime = 30 * time.Second

// connection carries the requests of one fetch, and is the one place that decides where a login may go.
type connection struct {
	transport *http.Transport
	login     login
	// plainHTTP allows requests without TLS.
	plainHTTP bool
	// withheldFrom is a token service on another host, which was not given the login.
	withheldFrom string
}

func connect(source charts.Source, secret map[string][]byte) (*connection, error) {
	address, err := url.Parse(source.Repository)
	if err != nil {
		return nil, err
	}
	login, err := readLogin(secret, address)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: answerTime}).DialContext,
		TLSHandshakeTimeout: answerTime, ResponseHeaderTimeout: answerTime, ForceAttemptHTTP2: true,
	}
	if authority := secret["ca.crt"]; len(authority) > 0 {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(authority) {
			return nil, charts.Errorf(charts.Denied, "ca.crt of the pull Secret holds no certificate in PEM")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &connection{transport: transport, login: login, plainHTTP: address.Scheme == "http"}, nil
}

// RoundTrip sees every request, those of redirects and for tokens too.
func (c *connection) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme == "http" && !c.plainHTTP {
		return nil, charts.Errorf(charts.Denied, "the repository leads to http://%s, which is not encrypted; that is followed only if repository starts with http://", request.URL.Host)
	}
	request = request.Clone(request.Context())
	request.Header.Set("User-Agent", "reckon")
	_, _, hasPassword := request.BasicAuth()
	hasRefreshToken := request.Method == http.MethodPost
	if (hasPassword || hasRefreshToken) && !c.login.mayGoTo(request.URL) {
		c.withheldFrom = request.URL.Host
		if hasRefreshToken {
			return nil, statusError(http.StatusUnauthorized)
		}
		// The token for a public chart needs no login.
		request.Header.Del("Authorization")
	}
	return c.transport.RoundTrip(request)
}

// statusError is an answer other than 200. Its body is not shown, since a server may repeat a login there.
type statusError int

func (s statusError) Error() string { return fmt.Sprintf("%d %s", int(s), http.StatusText(int(s))) }

func statusOf(err error) statusError {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return statusError(response.StatusCode)
	}
	status, _ := errors.AsType[statusError](err)
	return status
}

// explain says what a failed request means, and whether to try again.
func (c *connection) explain(source charts.Source, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if failure, ok := errors.AsType[*charts.Error](err); ok {
		return failure
	}
	// The address of a redirect may hold a signature.
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	status := statusOf(err)
	switch {
	case untrusted:
		return charts.Errorf(charts.Denied, "%s: %v; if its authority is your own, put that in ca.crt of the Secret that pullSecret names", source, err)
	case isPlainHTTP(err):
		return charts.Errorf(charts.Denied, "%s: the server does not speak TLS; a registry must, unless it is on this machine, and for an index write http://", source)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return charts.Errorf(charts.Denied, "%s: %v; %s", source, status, c.remedyForDenial())
	case status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return charts.Errorf(charts.Unavailable, "%s cannot be fetched at present: %v", source, status)
	case status != 0:
		return charts.Errorf(charts.NotFound, "%s: %v; check repository, name and version", source, status)
	case errors.Is(err, context.DeadlineExceeded):
		return charts.Errorf(charts.Unavailable, "%s cannot be fetched at present: the server is too slow to answer", source)
	}
	return charts.Errorf(charts.Unavailable, "%s cannot be fetched at present: %s; if that lasts, check the address and the network", source, shorten(err.Error()))
}

func (c *connection) remedyForDenial() string {
	switch {
	case c.withheldFrom != "":
		return fmt.Sprintf("the registry wants the login sent to %s, which is another host; to allow that, give %[1]s an entry too in .dockerconfigjson of the pull Secret", c.withheldFrom)
	case !c.login.isEmpty():
		return "check the login in the pull Secret, and the chart's name"
	case c.login.hasConfig:
		return "the pull Secret has no login for " + c.login.home.Host
	}
	return "check the chart's name, or put a login in a Secret and name it in pullSecret"
}

func isPlainHTTP(err error) bool {
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	return notTLS || errors.Is(err, http.ErrSchemeMismatch)
}

func isLoopback(address *url.URL) bool {
	return strings.EqualFold(address.Hostname(), "localhost") || net.ParseIP(address.Hostname()).IsLoopback()
}
