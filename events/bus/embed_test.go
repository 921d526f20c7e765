package bus

import "testing"

func TestListenAddresses(t *testing.T) {
	for listen, valid := range map[string]bool{
		"": true, "127.0.0.1:4222": true, "[::1]:0": true, "localhost:4222": true, ":4222": true, "0.0.0.0:4222": true,
		"4222": false, "127.0.0.1:70000": false,
	} {
		settings, err := EmbedOptions{DataDir: "data", Listen: listen}.settings()
		if (err == nil) != valid {
			t.Errorf("%q: %v", listen, err)
		}
		if err == nil && !settings.SyncAlways {
			t.Errorf("%q: writes are not synced", listen)
		}
	}
}
