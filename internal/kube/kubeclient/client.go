package kubeclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reckon-dev/reckon/internal/kube"
)

// defaultTimeout bounds a request when the configuration sets no timeout.
const defaultTimeout = 15 * time.Second

const contentJSON = "application/json"

// Client is the [kube.Cluster] of a real API server. It is safe for concurrent use.
//
// It takes only credentials and connections from client-go, whose own requests cost twice the processor
// time. It never retries, waits on no rate limit, and drops the server's warnings, which can quote a Secret.
type Client struct {
	// config is for the requests that upgrade a connection, each of which needs a transport of its own.
	config    *rest.Config
	http      *http.Client
	server    string
	timeout   time.Duration
	user      string
	discovery *discovery
}

var _ kube.Cluster = (*Client)(nil)

// New makes no request. The configuration's Timeout bounds each request, each
// page of a list and the opening of a watch, but not an open watch.
func New(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = cmp.Or(config.UserAgent, kube.FieldManager)
	// Compressing costs the API server more than the bytes are worth.
	config.DisableCompression = true
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("the cluster's address: %w", err)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, fmt.Errorf("the credentials for %s: %w", server.Redacted(), err)
	}
	return &Client{
		config: config,
		http: &http.Client{
			Transport: transport,
			// The transport would hand the credentials to wherever a redirect leads.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		server:    strings.TrimSuffix(server.String(), "/"),
		timeout:   cmp.Or(config.Timeout, defaultTimeout),
		discovery: &discovery{groups: map[string]*groupCache{}, documents: map[string]*document{}},
	}, nil
}

// As implements [kube.Cluster].
func (c *Client) As(user string) kube.Cluster { return c.as(user) }

func (c *Client) as(user string) *Client {
	other := *c
	other.user = user
	return &other
}

type request struct {
	// operation names the span, such as "apply ConfigMap".
	operation   string
	method      string
	path        string
	query       url.Values
	accept      string
	contentType string
	body        []byte
}

// exchange makes one request and reads all of its answer.
func (c *Client) exchange(ctx context.Context, r request) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return nil, fmt.Errorf("reading the answer to %s: %w", r.operation, err)
	}
	return data, nil
}

func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	data, err := c.exchange(ctx, request{operation: "discover", method: http.MethodGet, path: path})
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s did not answer as a Kubernetes API server would: %w", path, err)
	}
	return nil
}

// open returns the body of a successful answer, and any other as a status error.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	ctx, span := startSpan(ctx, r)
	defer span.End()
	address := c.server + r.path
	if len(r.query) > 0 {
		address += "?" + r.query.Encode()
	}
	sent, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	sent.Header.Set("Accept", cmp.Or(r.accept, contentJSON))
	if r.body != nil {
		sent.Header.Set("Content-Type", cmp.Or(r.contentType, contentJSON))
	}
	if c.user != "" {
		sent.Header.Set("Impersonate-User", c.user)
	}
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(sent.Header))

	answer, err := c.http.Do(sent)
	if err != nil {
		span.SetStatus(codes.Error, "no answer")
		if failure := (*url.Error)(nil); errors.As(err, &failure) {
			err = failure.Err
		}
		return nil, fmt.Errorf("no answer from the API server at %s: %w", sent.URL.Host, err)
	}
	span.SetAttributes(attribute.Int("http.response.status_code", answer.StatusCode))
	if answer.StatusCode < http.StatusMultipleChoices {
		return answer.Body, nil
	}
	defer answer.Body.Close()
	// The server's message stays out of the span, since it can quote a Secret.
	span.SetStatus(codes.Error, http.StatusText(answer.StatusCode))
	return nil, refusal(r.method, answer)
}

// startSpan leaves calls that belong to no trace, such as a watch's, untraced.
func startSpan(ctx context.Context, r request) (context.Context, trace.Span) {
	if parent := trace.SpanFromContext(ctx); !parent.SpanContext().IsValid() {
		return ctx, parent
	}
	return otel.Tracer("github.com/reckon-dev/reckon/internal/kube").Start(ctx, r.operation,
		trace.WithSpanKind(trace.SpanKindClient),
		trace.WithAttributes(attribute.String("http.request.method", r.method), attribute.String("url.path", r.path)))
}

// longestRefusal is above the largest object, which a refusal may quote whole.
const longestRefusal = 8 << 20

func refusal(method string, answer *http.Response) error {
	data, _ := io.ReadAll(io.LimitReader(answer.Body, longestRefusal))
	wait := retryAfter(answer.Header.Get("Retry-After"))
	var status metav1.Status
	if json.Unmarshal(data, &status) == nil && status.Kind == "Status" && status.Code != 0 {
		// A proxy, or the server's own flow control, may give the wait in the header alone.
		if wait > 0 {
			status.Details = cmp.Or(status.Details, &metav1.StatusDetails{})
			status.Details.RetryAfterSeconds = max(status.Details.RetryAfterSeconds, wait)
		}
		return &apierrors.StatusError{ErrStatus: status}
	}
	return apierrors.NewGenericServerResponse(answer.StatusCode, method, schema.GroupResource{}, "", answer.Status, int(wait), true)
}

// retryAfter reads the header's seconds or its date, and gives 0 for anything else.
func retryAfter(header string) int32 {
	seconds, _ := strconv.ParseInt(header, 10, 32)
	if date, err := http.ParseTime(header); err == nil {
		seconds = int64(math.Ceil(time.Until(date).Seconds()))
	}
	return int32(min(max(seconds, 0), math.MaxInt32))
}

// LoadConfig finds a cluster as kubectl does: in the file given, else in
// KUBECONFIG or ~/.kube/config, else from the pod that the process runs in. It
// also returns the context's namespace. Either argument may be empty.
func LoadConfig(kubeconfig, context string) (config *rest.Config, namespace string, err error) {
	loader := Loader(kubeconfig, context)
	config, err = loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: pass --kubeconfig or set KUBECONFIG, or start a local one with `reckon dev`")
	}
	if err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, namespace, nil
}

// Loader reads the kubeconfig that [LoadConfig] would.
func Loader(kubeconfig, context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // Migration writes to the user's home directory.
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}
