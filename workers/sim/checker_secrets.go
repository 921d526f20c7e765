package sim

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

// shortestSecret keeps a value such as "app" from being found by chance.
const shortestSecret = 8

func (c *checker) noteSecrets(object *model.Object, command events.Command) {
	if command.Desired == nil {
		return
	}
	for _, field := range command.Desired.Secrets {
		if slices.ContainsFunc(field.Parts, func(part events.SecretPart) bool { return part.Random >= shortestSecret }) {
			c.noteSecret(kube.TextAt(object.Tree, "data", field.Key))
		}
	}
}

func (c *checker) noteSecret(encoded string) {
	if plain, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(plain) >= shortestSecret {
		c.secrets = append(c.secrets, encoded, string(plain))
	}
}

func (c *checker) checkForSecrets(where string, data []byte) {
	for _, secret := range c.secrets {
		if bytes.Contains(data, []byte(secret)) {
			c.fail(secretValues, "a Secret's value is in %s", where)
		}
	}
}

var wholeCopy = regexp.MustCompile(`^\$\{secretValue\("([^"]+)", "([^"]+)"\)\}$`)

// compareCopies fails if a value that is a plain copy of another Secret's has not followed it.
func (c *checker) compareCopies(l *life, resource *workflow.Resource, object *model.Object) {
	if object.Key.Kind != "Secret" || resource.Targets != nil {
		return
	}
	for _, text := range kube.ListAt(c.suite.editionWith(c.revisionOf(l).Hash).spec, "resources") {
		values := kube.MapAt(text, "template", "stringData")
		for _, key := range document.SortedKeys(values) {
			match := wholeCopy.FindStringSubmatch(kube.TextAt(values[key]))
			if match == nil || kube.TextAt(text, "id") != resource.ID {
				continue
			}
			source := c.hub.Find(model.Key{Kind: "Secret", Namespace: object.Namespace, Name: match[1]})
			if source != nil && kube.TextAt(source.Tree, "data", match[2]) != kube.TextAt(object.Tree, "data", key) {
				c.fail(convergence, "%s is ready, but %s of %s has not followed %s", l.key, key, object.Key, source.Key)
			}
		}
	}
}
