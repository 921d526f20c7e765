package charts

import (
	"strings"
	"testing"
)

func TestParseReference(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for reference, want := range map[string]Source{
		"oci://example.com:5000/a/b/db":              {Repository: "oci://example.com:5000/a/b", Name: "db"},
		"oci://example.com/db:1.2.3_b@" + digest:     {Repository: "oci://example.com", Name: "db", Version: "1.2.3+b", Digest: digest},
		"https://example.com/stable/db:v1.2.3":       {Repository: "https://example.com/stable", Name: "db", Version: "v1.2.3"},
		"https://example.com/my-db-2-1.2.3-rc.1.tgz": {Repository: "https://example.com", Name: "my-db-2", Version: "1.2.3-rc.1"},
	} {
		got, err := ParseReference(reference)
		if err != nil || got != want {
			t.Errorf("%s: got %#v, %v", reference, got, err)
		}
	}
	for _, reference := range []string{"stable/db", "oci://example.com", "ftp://example.com/db", "oci://example.com/db:latest", "https://ann:sesame@example.com/db", "oci://example.com/db@abc"} {
		_, err := ParseReference(reference)
		if err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v", reference, err)
		}
	}
}
