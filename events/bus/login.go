package bus

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// ErrNoCredentials means that an embedded server was reached, and no password for it was found.
var ErrNoCredentials = errors.New("it is Reckon's embedded server, and no credentials for it were found")

const (
	// embeddedName starts the name of an embedded server. The rest is its data directory,
	// which is how a command finds the credentials. Only their owner can read them there.
	embeddedName = "reckon:"
	maxGreeting  = 64 << 10
)

func serverName(dataDir string) string {
	absolute, _ := filepath.Abs(dataDir) // Without it, commands look in the cluster alone.
	return embeddedName + url.PathEscape(absolute)
}

// Login is how a client that was given no credentials finds those that an embedded server has generated.
type Login struct {
	// User is empty if none are to be looked for.
	User User
	// FromCluster, if set, gives the passwords that the cluster has for a user.
	FromCluster func(context.Context, User) ([]string, error)
}

// connect makes one attempt. A generated password goes only to a server that says that it is an embedded one.
func (o Options) connect(ctx context.Context, settings []nats.Option) (*nats.Conn, error) {
	address := o.addressForLogin()
	if address == nil {
		return nats.Connect(o.URL, settings...)
	}
	dataDir, embedded, err := greet(ctx, address)
	if err != nil {
		return nil, err // Going on with no password would report a slow server as one that refuses us.
	}
	if !embedded {
		return nats.Connect(o.URL, settings...)
	}
	user := o.Login.User
	if user == Reader {
		settings = append(settings[:len(settings):len(settings)], nats.CustomInboxPrefix(readerInbox))
	}
	attempt := func(password string) (*nats.Conn, error) {
		address.User = url.UserPassword(string(user), password)
		return nats.Connect(address.String(), settings...)
	}
	password, problem := passwordIn(dataDir, address, user)
	if problem == nil {
		conn, err := attempt(password)
		if !errors.Is(err, nats.ErrAuthorization) {
			return conn, err
		}
		problem = errors.New("the password in its data directory was refused")
	}
	if o.Login.FromCluster == nil {
		return nil, fmt.Errorf("%w: %w; give --user %s and its --password", ErrNoCredentials, problem, user)
	}
	passwords, clusterProblem := o.Login.FromCluster(ctx, user)
	for _, password := range passwords {
		conn, err := attempt(password)
		if !errors.Is(err, nats.ErrAuthorization) {
			return conn, err
		}
		clusterProblem = errors.New("the cluster's password was refused, so it may serve another cluster")
	}
	return nil, fmt.Errorf("%w: %w; %w", ErrNoCredentials, problem, clusterProblem)
}

// addressForLogin is nil unless credentials are to be looked for. A handler's count as
// none: `reckon dev` puts them in NATS_URL for handlers, and no command can work with them.
func (o Options) addressForLogin() *url.URL {
	given := o.CredentialsFile + o.NKeyFile + o.Token + o.User + o.CertFile
	if o.Login.User == "" || given != "" || o.TLSFirst || strings.Contains(o.URL, ",") {
		return nil
	}
	text := strings.TrimSpace(o.URL)
	if !strings.Contains(text, "://") {
		text = "nats://" + text
	}
	address, err := url.Parse(text)
	if err != nil || address.User != nil && address.User.Username() != string(Handler) || address.Scheme != "nats" && address.Scheme != "tls" {
		return nil
	}
	address.Host = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), strconv.Itoa(nats.DefaultPort)))
	return address
}

// greet reads the line with which a server meets a client, before any login.
func greet(ctx context.Context, address *url.URL) (dataDir string, embedded bool, err error) {
	dialer := net.Dialer{Timeout: connectTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", address.Host)
	if err != nil {
		return "", false, fmt.Errorf("%w: %w", nats.ErrNoServers, err)
	}
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(connectTimeout)) // If it fails, so does the read.
	line, err := bufio.NewReader(io.LimitReader(conn, maxGreeting)).ReadString('\n')
	if err != nil {
		return "", false, fmt.Errorf("waiting for its greeting: %w", err)
	}
	var info struct {
		Name string `json:"server_name"`
	}
	if json.Unmarshal([]byte(strings.TrimPrefix(line, "INFO ")), &info) != nil {
		return "", false, nil
	}
	escaped, embedded := strings.CutPrefix(info.Name, embeddedName)
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); ok && peer.IP.IsLoopback() {
		dataDir, _ = url.PathUnescape(escaped)
	}
	return dataDir, embedded, nil
}

// passwordIn believes a server about its data directory only if that directory names the server's port.
func passwordIn(dataDir string, address *url.URL, user User) (string, error) {
	if dataDir == "" {
		return "", errors.New("its data directory is not on this machine")
	}
	owner := user
	if strings.HasPrefix(string(user), agentPrefix) {
		owner = Admin // agents have no files
	}
	stored, err := readAddress(dataDir, owner)
	if err != nil {
		return "", err
	}
	if stored.Port() != address.Port() {
		return "", errors.New("the data directory that it names is another server's")
	}
	password, _ := stored.User.Password()
	if owner != user {
		password = derivePassword(password, user)
	}
	return password, nil
}
