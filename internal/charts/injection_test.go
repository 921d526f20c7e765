package charts

import "testing"

func TestWhichSecretsMayAddFields(t *testing.T) {
	const key = "-----BEGIN EC PRIVATE KEY-----\nAbc+/=\n-----END EC PRIVATE KEY-----\n"
	for secret, want := range map[string]bool{
		"a: b": false, "word\n": false, key: false, key + key: false,
		"a\nkind: Role": true, "a\n  securityContext": true, "a\n---\n": true, key + "kind": true,
	} {
		if got := MayAddFields(secret); got != want {
			t.Errorf("MayAddFields(%q) is %v", secret, got)
		}
	}
}
