package shell

import (
	"os/exec"
	"testing"
)

func TestAShellReadsAWordAsItWasGiven(t *testing.T) {
	for _, text := range []string{"", "app/web", "a=b", "=sh", "it's", "two words", "$HOME", "`id`", "*", "~", `a\`, "line\n", "a;b", `"`} {
		got, err := exec.CommandContext(t.Context(), "sh", "-c", "printf '<%s>' "+Word(text)+" "+Quote(text)).Output()
		if want := "<" + text + "><" + text + ">"; err != nil || string(got) != want {
			t.Errorf("%q is read as %q (%v)", text, got, err)
		}
	}
	if got := Word("app.example.com/web-0"); got != "app.example.com/web-0" {
		t.Errorf("a plain word is quoted: %s", got)
	}
}
