package bus

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// User is a user of the embedded server. Its name says what it may do.
type User string

const (
	// Admin may do anything: take backups, record, or join as a worker.
	Admin User = "admin"
	// Reader may read the streams.
	Reader User = "reader"
	// Handler may receive calls and answer them.
	Handler User = "handler"

	// worker is the server's own process. Its password never leaves memory.
	worker User = "worker"
)

const agentPrefix = "agent-"

// Agent is the user that may serve one target.
func Agent(target string) User { return User(agentPrefix + target) }

// Users lists those that every embedded server has.
func Users() []User { return []User{Admin, Reader, Handler} }

// Credentials are the passwords of an embedded server. All are derived from the admin's,
// so that one value restores them all, and none of the others gives it away.
type Credentials struct {
	dataDir        string
	workerPassword string

	mu            sync.Mutex
	adminPassword string
	// address is nil until the server listens.
	address *url.URL
}

func loadCredentials(dataDir string) *Credentials {
	c := &Credentials{dataDir: dataDir, workerPassword: rand.Text(), adminPassword: rand.Text()}
	if stored, err := readAddress(dataDir, Admin); err == nil {
		c.adminPassword, _ = stored.User.Password()
	}
	return c
}

func derivePassword(adminPassword string, user User) string {
	if user == Admin {
		return adminPassword
	}
	mac := hmac.New(sha256.New, []byte(adminPassword))
	mac.Write([]byte(user))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Password gives a user's.
func (c *Credentials) Password(user User) string {
	if user == worker {
		return c.workerPassword
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return derivePassword(c.adminPassword, user)
}

// URL is the server's, with a user and its password in it. It is empty if the server does not listen.
func (c *Credentials) URL(user User) string {
	password := c.Password(user)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.address == nil {
		return ""
	}
	address := *c.address
	address.User = url.UserPassword(string(user), password)
	return address.String()
}

// shortestPassword refuses one that was emptied or cut short by mistake.
const shortestPassword = 16

// Adopt takes another password for the admin, and so for everyone. Open connections stay.
func (c *Credentials) Adopt(adminPassword string) error {
	if len(adminPassword) < shortestPassword {
		return fmt.Errorf("a password needs %d characters or more", shortestPassword)
	}
	c.mu.Lock()
	c.adminPassword = adminPassword
	c.mu.Unlock()
	return c.save()
}

// listenAt notes the server's address, which the files hold too.
func (c *Credentials) listenAt(address string) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return err
	}
	c.mu.Lock()
	c.address = parsed
	c.mu.Unlock()
	return c.save()
}

func credentialsPath(dataDir string, user User) string {
	return filepath.Join(dataDir, "credentials", string(user))
}

// save leaves a file that is already right, so that a full disk does not stop a restart.
func (c *Credentials) save() error {
	for _, user := range Users() {
		path, line := credentialsPath(c.dataDir, user), c.URL(user)+"\n"
		if stored, _ := os.ReadFile(path); string(stored) == line { //nolint:gosec // The path is in the server's own directory.
			continue
		}
		if err := replaceFile(path, line); err != nil {
			return fmt.Errorf("saving the credentials: %w", err)
		}
	}
	return nil
}

func replaceFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// readAddress gives the URL in a user's file, which has a password.
func readAddress(dataDir string, user User) (*url.URL, error) {
	path := credentialsPath(dataDir, user)
	text, err := os.ReadFile(path) //nolint:gosec // Only a URL of this very user is taken from it.
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(strings.TrimSpace(string(text)))
	if err != nil || address.User.Username() != string(user) {
		return nil, errors.New(path + " is damaged")
	}
	if password, _ := address.User.Password(); len(password) < shortestPassword {
		return nil, errors.New(path + " is damaged")
	}
	return address, nil
}

func same(given, wanted string) bool {
	return wanted != "" && subtle.ConstantTimeCompare([]byte(given), []byte(wanted)) == 1
}
