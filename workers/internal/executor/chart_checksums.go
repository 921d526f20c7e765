package executor

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
)

// A chart has its pods restart by annotating them with a hash of its Secret. Pod templates reach the bus,
// and a weak password can be guessed from such a hash, so a keyed one takes its place. It changes just as often.

// shortestChecksum is the least of a checksum that is recognized once a chart has cut it.
const shortestChecksum = 6

// keyChecksums replaces the checksums of secret values in all of a manifest's annotations.
func (p *placer) keyChecksums(manifest map[string]any) {
	if len(p.rendering.Checksums) == 0 {
		return
	}
	eachAnnotation(manifest, nil, func(text, _ string) string {
		for _, sum := range p.rendering.Checksums {
			if len(text) >= shortestChecksum && strings.HasPrefix(sum, text) {
				return p.keyed(text)
			}
			text = strings.ReplaceAll(text, sum, p.keyed(sum))
		}
		return text
	})
}

func (p *placer) keyed(sum string) string {
	if p.isPreview {
		return changedChecksum
	}
	release := p.saved.Rendered.Namespace + "/" + p.saved.Rendered.Release
	return fmt.Sprintf("%.*s", len(sum), fmt.Sprintf("%x", sha256.Sum256([]byte(p.Redactor.Hash(release, sum)))))
}

// changedChecksum stands in a preview for a keyed checksum.
const changedChecksum = "(a new checksum)"

// keepChecksums gives a preview's objects the checksums that are deployed.
func keepChecksums(preview, deployed *events.Rendered) {
	for i, object := range preview.Objects {
		j := slices.IndexFunc(deployed.Objects, func(other events.ChartObject) bool { return other.Object == object.Object })
		if j < 0 {
			continue
		}
		manifest, _ := kube.Decode(object.Manifest)
		earlier, _ := kube.Decode(deployed.Objects[j].Manifest)
		eachAnnotation(manifest, earlier, func(text, before string) string {
			if strings.Contains(text, changedChecksum) && before != "" {
				return before
			}
			return text
		})
		preview.Objects[i].Manifest = kube.Encode(manifest)
		preview.Objects[i].Hash = events.Digest(preview.Objects[i].Manifest)
	}
}

// eachAnnotation rewrites the annotations at every depth of a tree. Rewrite is also given the text at the same place in another.
func eachAnnotation(tree, other any, rewrite func(text, otherText string) string) {
	for name, field := range kube.MapAt(tree) {
		if !strings.HasSuffix(strings.ToLower(name), "annotations") {
			eachAnnotation(field, kube.ValueAt(other, name), rewrite)
			continue
		}
		for key, value := range kube.MapAt(field) {
			if text, isText := value.(string); isText {
				kube.MapAt(field)[key] = rewrite(text, kube.TextAt(other, name, key))
			}
		}
	}
	others := kube.ListAt(other)
	for i, item := range kube.ListAt(tree) {
		var counterpart any
		if i < len(others) {
			counterpart = others[i]
		}
		eachAnnotation(item, counterpart, rewrite)
	}
}
