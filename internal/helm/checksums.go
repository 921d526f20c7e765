package helm

import (
	"slices"
	"strings"
	"text/template"
)

var hashFunctions = []string{"sha1sum", "sha256sum", "sha512sum", "adler32sum"}

// checksums are the calls of the hash functions in one pass, in order.
type checksums []checksum

type checksum struct{ of, sum string }

// record adds to some functions those that hash, and has each note its calls.
func (c *checksums) record(functions template.FuncMap) {
	for _, name := range hashFunctions {
		hash, _ := sprigFunctions[name].(func(string) string)
		functions[name] = func(text string) string {
			sum := hash(text)
			*c = append(*c, checksum{of: text, sum: sum})
			return sum
		}
	}
}

// ofSecrets gives the sums of the texts that hold a secret value, or such a sum.
func (c checksums) ofSecrets(secrets []secretValue) (sums []string) {
	for _, call := range c {
		holdsSecret := slices.ContainsFunc(secrets, func(secret secretValue) bool { return secret.isIn(call.of) })
		holdsSum := slices.ContainsFunc(sums, func(sum string) bool { return strings.Contains(call.of, sum) })
		if (holdsSecret || holdsSum) && !slices.Contains(sums, call.sum) {
			sums = append(sums, call.sum)
		}
	}
	return sums
}
