package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestALongLineOfADiffIsCutAroundItsChange(t *testing.T) {
	e := func(count int) string { return strings.Repeat("é", count) }
	hunks := "@@ -1,3 +1,4 @@\n" +
		" same: " + e(1000) + "\n" +
		"-key: " + e(500) + "old" + e(500) + "\n" +
		"-short: a\n" +
		"+key: " + e(500) + "new" + e(500) + "\n" +
		"+short: b\n" +
		"+added: " + e(194) + "\n"
	want := "@@ -1,3 +1,4 @@\n" +
		" same: " + e(194) + "[… 806 more …]\n" +
		"-key: " + e(35) + "[… 425 more …]" + e(40) + "old" + e(157) + "[… 343 more …]\n" +
		"-short: a\n" +
		"+key: " + e(35) + "[… 425 more …]" + e(40) + "new" + e(157) + "[… 343 more …]\n" +
		"+short: b\n" +
		"+added: " + e(193) + "[… 1 more …]\n"
	if diff := cmp.Diff(want, shortenHunks(hunks)); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}
