package workflow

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

// adviseSecretValues warns of the values in a Secret that anyone who reads a history or an export can learn.
func (k *checker) adviseSecretValues() {
	for _, t := range k.templates {
		if !t.site.makesSecret() || t.root.kind != objectTerm {
			continue
		}
		for i, section := range t.root.children {
			if name := t.root.keys[i].text(); name != "data" && name != "stringData" {
				continue
			}
			if section.kind != objectTerm {
				k.adviseSecretValue("", section)
			}
			for j, key := range section.keys {
				k.adviseSecretValue(key.text(), section.children[j])
			}
		}
	}
}

func (k *checker) adviseSecretValue(key string, value *term) {
	const remedy = "use ${randomSecret(32)}, or ${secretValue(name, key)} to copy another Secret's value"
	seeded, reads := false, false
	for _, piece := range append([]*term{value}, value.children...) {
		if e := piece.expression; e != nil {
			if e.program == nil {
				return // it is faulty, which has been reported
			}
			seeded = seeded || strings.Contains(e.source, seededStringFunction)
			reads = reads || len(e.reads) > 0
		}
	}
	switch {
	case addressKey.MatchString(key) || value.text() == "":
	case seeded:
		k.warnf(value.node, "anyone can work out a %s, and it is kept in every history and export; %s", seededStringFunction, remedy)
	case value.holdsSecret:
	case !reads:
		k.warnf(value.node, "a literal value is kept in every history and export; %s", remedy)
	case credentialKey.MatchString(key):
		k.warnf(value.node, "what an expression gives is kept in every history and export; %s", remedy)
	}
}
