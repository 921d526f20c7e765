package expr

import (
	"regexp"
	"strings"
)

const seededStringFunction = "random.seededString"

var (
	// addressKey matches the keys that stand beside a credential in a Secret and are not one.
	addressKey = regexp.MustCompile(`(?i)(^|[-_.])(user(name)?|host(name)?|port|database|db(name)?|namespace|type|provider|region|bucket|ca\.crt|tls\.crt)$`)
	// credentialKey matches the keys that say that they hold one.
	credentialKey = regexp.MustCompile(`(?i)(password|passwd|passphrase|secret|token|[-_.]key|apikey)$`)
)

// CheckSecret warns of the values in a Secret that anyone who reads a history or an export can learn.
func (c *Compiler) CheckSecret(t *Template) {
	if !t.isSecret || t.root.kind != objectTerm {
		return
	}
	for i, section := range t.root.children {
		if name := t.root.keys[i].Text(); name != "data" && name != "stringData" {
			continue
		}
		if section.kind != objectTerm {
			c.checkSecretValue("", section)
		}
		for j, key := range section.keys {
			c.checkSecretValue(key.Text(), section.children[j])
		}
	}
}

func (c *Compiler) checkSecretValue(key string, value *term) {
	const remedy = "use ${randomSecret(32)}, or ${secretValue(name, key)} to copy another Secret's value"
	seeded, reads := false, false
	for _, piece := range append([]*term{value}, value.children...) {
		if e := piece.expression; e != nil {
			if e.program == nil {
				return // its error has been reported
			}
			seeded = seeded || strings.Contains(e.source, seededStringFunction)
			reads = reads || len(e.reads) > 0
		}
	}
	switch {
	case addressKey.MatchString(key) || value.Text() == "":
	case seeded:
		c.report.Warnf(value.Node, "anyone can work out a %s, and it is kept in every history and export; %s", seededStringFunction, remedy)
	case value.callsSecret:
	case !reads:
		c.report.Warnf(value.Node, "a literal value is kept in every history and export; %s", remedy)
	case credentialKey.MatchString(key):
		c.report.Warnf(value.Node, "what an expression gives is kept in every history and export; %s", remedy)
	}
}
