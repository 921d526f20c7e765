package charts

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// Source is where a chart comes from.
type Source struct {
	// Repository is an oci://, https:// or http:// address, or a folder: see [IsLocal].
	Repository string
	Name       string
	Version    string
	// Digest, if set, must be that of the archive or of its OCI manifest.
	Digest string
}

// String is like "podinfo 6.14.1 in oci://registry.example.com/charts".
func (s Source) String() string {
	return strings.TrimSpace(s.Name+" "+s.Version) + " in " + s.Repository
}

// Archive is a packaged chart.
type Archive struct {
	Data []byte
	// Digest is the [DigestOf] the data.
	Digest string
	// ManifestDigest is what an OCI registry and `helm push` call the chart's digest. Other sources have none.
	ManifestDigest string
}

// DigestOf is "sha256:" and the hash of an archive.
func DigestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// IsLocal reports whether a repository is a folder, such as ./charts, that holds NAME/, NAME-VERSION.tgz or NAME.tgz.
// Only the commands for authors read one, from beside the Workflow's file.
func IsLocal(repository string) bool {
	first, _, _ := strings.Cut(repository, "/")
	return first == "." || first == ".." || strings.HasPrefix(repository, "/")
}

var (
	chartName    = regexp.MustCompile(`^[A-Za-z0-9][-\w.]{0,249}$`)
	exactVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[-0-9A-Za-z.]+)?(\+[-0-9A-Za-z.]+)?$`)
	sha256Digest = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	releaseName  = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
)

// maxReleaseName is Helm's limit, which leaves charts ten letters to add to a name.
const maxReleaseName = 53

// Check gives the first mistake in a source.
func (s Source) Check() error {
	for _, err := range []error{CheckRepository(s.Repository), CheckName(s.Name), CheckVersion(s.Version), CheckDigest(s.Digest)} {
		if err != nil {
			return err
		}
	}
	return nil
}

// CheckRepository says what is wrong with a repository's address. It does not quote it, as it may hold a password.
func CheckRepository(repository string) error {
	if IsLocal(repository) {
		return nil
	}
	address, err := url.Parse(repository)
	switch {
	case err != nil || address.Hostname() == "" || (address.Scheme != "oci" && address.Scheme != "https" && address.Scheme != "http"):
		return errors.New("a repository is like oci://registry.example.com/charts or https://charts.example.com, or a folder such as ./charts")
	case address.User != nil:
		return errors.New("a repository's address must not hold a login; put that in a Secret, and name it in pullSecret")
	case address.RawQuery != "" || address.Fragment != "":
		return errors.New("a repository's address has no ? or #")
	case strings.HasSuffix(address.Path, "/index.yaml") || strings.HasSuffix(address.Path, ".tgz"):
		return errors.New("a repository's address is that of the folder which holds index.yaml; leave out the file's name")
	}
	return nil
}

// CheckName says what is wrong with a chart's name.
func CheckName(name string) error {
	if !chartName.MatchString(name) {
		return fmt.Errorf("%.80q is not a chart's name, such as postgresql; any path goes in repository", name)
	}
	return nil
}

// CheckVersion refuses all but an exact version.
func CheckVersion(version string) error {
	if len(version) > 128 || !exactVersion.MatchString(version) {
		return fmt.Errorf("%.80q is not an exact version, such as 1.2.3; a range would let the chart change unasked", version)
	}
	return nil
}

// CheckDigest says what is wrong with a digest, which may be empty.
func CheckDigest(digest string) error {
	if digest != "" && !sha256Digest.MatchString(digest) {
		return fmt.Errorf("%.80q is not a digest: write sha256: and 64 hexadecimal digits", digest)
	}
	return nil
}

// CheckRelease says what is wrong with a release's name.
func CheckRelease(name string) error {
	if len(name) > maxReleaseName || !releaseName.MatchString(name) {
		return fmt.Errorf("%.80q cannot name a release: Helm allows up to %d small letters, digits, dashes and dots; give the chart another release", name, maxReleaseName)
	}
	return nil
}
