package devcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strconv"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// The users of a cluster, as its audit log names them. All may do anything.
const (
	AdminUser       = "admin"
	ControllersUser = "system:kube-controller-manager"
	StandInUser     = "stand-in"
)

// identity is what stays the same across restarts, so that a kubeconfig does too.
type identity struct {
	Port        int
	Certificate []byte
	ServingKey  []byte
	AccountKey  []byte
	Tokens      map[string]string
}

func loadIdentity(path string) (identity, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return newIdentity()
	}
	if err != nil {
		return identity{}, err
	}
	var id identity
	if err := json.Unmarshal(data, &id); err != nil {
		return identity{}, fmt.Errorf("%s: %w; delete that file to get new credentials", path, err)
	}
	return id, nil
}

func (id identity) save(path string) error {
	data, err := json.Marshal(id)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func newIdentity() (identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return identity{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "reckon local cluster"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(10, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		IPAddresses:           []net.IP{net.ParseIP(loopback)},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return identity{}, err
	}
	id := identity{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Tokens:      map[string]string{AdminUser: rand.Text(), ControllersUser: rand.Text(), StandInUser: rand.Text()},
	}
	if id.ServingKey, err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return identity{}, err
	}
	id.AccountKey, err = keyutil.MakeEllipticPrivateKeyPEM()
	return id, err
}

func (id identity) tokenFile() []byte {
	var text []byte
	for user, token := range id.Tokens {
		text = fmt.Appendf(text, "%s,%[2]s,%[2]s,system:masters\n", token, user)
	}
	return text
}

func (id identity) config(user string) *rest.Config {
	return &rest.Config{
		Host:            "https://" + net.JoinHostPort(loopback, strconv.Itoa(id.Port)),
		BearerToken:     id.Tokens[user],
		TLSClientConfig: rest.TLSClientConfig{CAData: id.Certificate},
		QPS:             -1,
	}
}

// WriteKubeconfig saves the server, authority and bearer token of config as a
// kubeconfig with one context.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "reckon-local"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
