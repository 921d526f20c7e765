package packed

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyDocumentComesBackWhateverWasPackedFirst(t *testing.T) {
	documents := rapid.Custom(func(t *rapid.T) []byte {
		return bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "part"), rapid.SampledFrom([]int{1, 3, 10_000}).Draw(t, "repeats"))
	})
	rapid.Check(t, func(t *rapid.T) {
		var dictionary Dictionary
		for _, document := range rapid.SliceOfN(documents, 1, 4).Draw(t, "documents") {
			given := bytes.Clone(document)
			packed := dictionary.Pack(given)
			clear(given)
			if got := packed.Unpack(); !bytes.Equal(got, document) {
				t.Fatalf("%d bytes came back as %d others", len(document), len(got))
			}
		}
	})
}

func TestDocumentsThatAreAlikeCostTheirDifferences(t *testing.T) {
	var common []byte
	for range 40 {
		common = append(common, rand.Text()...)
	}
	var dictionary Dictionary
	for i := range 3 {
		document := fmt.Appendf(nil, "%s%d%s", common[:500], i, common[500:])
		if size := cap(dictionary.Pack(document).data); size > 64 {
			t.Errorf("a document of %d bytes, one of them new, holds %d", len(document), size)
		}
	}
}
