package charts

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
)

// archiveName matches the file that `helm package` writes.
var archiveName = regexp.MustCompile(`^(.+?)-(v?\d+\.\d+\.\d+.*)\.tgz$`)

// ParseReference reads REPOSITORY/NAME[:VERSION][@DIGEST], or the address of an archive beside its index.
// The source has no version if the reference has none.
func ParseReference(reference string) (Source, error) {
	scheme, rest, _ := strings.Cut(strings.TrimRight(reference, "/"), "://")
	slash := strings.LastIndex(rest, "/")
	if slash < 0 {
		return Source{}, errors.New("a chart is like oci://registry.example.com/charts/NAME:VERSION or https://charts.example.com/NAME:VERSION, or a folder or archive")
	}
	source := Source{Repository: scheme + "://" + rest[:slash]}
	source.Name, source.Digest, _ = strings.Cut(rest[slash+1:], "@")
	if match := archiveName.FindStringSubmatch(source.Name); match != nil {
		source.Name, source.Version = match[1], match[2]
	} else {
		source.Name, source.Version, _ = strings.Cut(source.Name, ":")
	}
	// A registry's tag has _ for +.
	source.Version = strings.ReplaceAll(source.Version, "_", "+")
	checked := source
	checked.Version = cmp.Or(source.Version, "0.0.0")
	return source, checked.Check()
}
