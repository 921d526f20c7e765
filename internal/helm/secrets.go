package helm

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/reckon-dev/reckon/internal/charts"
	"github.com/reckon-dev/reckon/internal/kube"
)

const (
	// shortestFound is the least that counts of a value that was looked up or drawn. Those that are given always count.
	shortestFound = 4
	// shortestPassword tells a random password from the random end of a name.
	shortestPassword = 8
	maxMessage       = 2000
)

// scanned is an object, taken apart into what reaches the bus and what does not.
type scanned struct {
	*charts.Object
	public []field
	// data are a Secret's values, by key.
	data map[string]string
}

// scan leaves out the CRDs, which are not templates.
func scan(rendering *charts.Rendering) []scanned {
	var objects []scanned
	add := func(object *charts.Object) {
		tree, _ := kube.Object{Raw: object.Manifest}.Fields()
		data := map[string]string{}
		if object.IsSecret() {
			for key, value := range kube.MapAt(tree, "data") {
				decoded, _ := base64.StdEncoding.DecodeString(kube.TextAt(value))
				data[key] = string(decoded)
				kube.MapAt(tree, "data")[key] = nil
			}
			for key, value := range kube.MapAt(tree, "stringData") {
				data[key] = fmt.Sprint(value)
				kube.MapAt(tree, "stringData")[key] = nil
			}
		}
		objects = append(objects, scanned{Object: object, public: fieldsOf(tree), data: data})
	}
	for i := range rendering.Objects {
		add(&rendering.Objects[i])
	}
	for i := range rendering.Hooks {
		add(&rendering.Hooks[i].Object)
	}
	return objects
}

func (o scanned) holds(secret secretValue) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.data)), secret.isIn)
}

// exposure is a secret value in a field that is not a Secret's data.
type exposure struct {
	secret secretValue
	// object and field are indexes.
	object, field int
}

func exposures(objects []scanned, secrets []secretValue) []exposure {
	var found []exposure
	for i, object := range objects {
		for j, field := range object.public {
			for _, secret := range secrets {
				if secret.isIn(field.text) {
					found = append(found, exposure{secret: secret, object: i, field: j})
				}
			}
		}
	}
	return found
}

// refusal names the place. A key comes before all that is under it, so the path of the first exposure holds no secret.
func (e exposure) refusal(objects []scanned, what string, secrets []secretValue) error {
	object := objects[e.object]
	name := object.Kind.Kind + "/" + object.Name.Name
	if slices.ContainsFunc(secrets, func(secret secretValue) bool { return secret.isIn(object.Name.Name) }) {
		name = "a " + object.Kind.Kind
	}
	place := strings.Join(object.public[e.field].path, ".")
	if object.public[e.field].isKey {
		place = "a key of " + place
	}
	return charts.Errorf(charts.SecretExposed, "%s puts %s in %s of %s, where all who read Reckon's history would see it; use a value of the chart that names a Secret, such as existingSecret",
		object.Template, what, place, name)
}

// checkSecrets marks the Secrets with generated values, and refuses a rendering that has a secret value anywhere else.
func (r *renderer) checkSecrets(result *output, drawn *chance) error {
	if len(r.Values.Secrets)+len(r.lookups.secrets)+len(drawn.texts)+len(drawn.keys) == 0 {
		return nil
	}
	objects := scan(&result.Rendering)
	var given, found []secretValue
	for _, value := range r.Values.Secrets {
		given = append(given, withLines(value))
	}
	for _, value := range r.lookups.secrets {
		if len(value) >= shortestFound && !r.lookups.plain[value] && !slices.Contains(r.Values.Secrets, value) {
			found = append(found, withLines(value))
		}
	}
	for _, object := range objects {
		object.Generated = slices.ContainsFunc(found, object.holds)
	}
	generated := r.generatedValues(objects, drawn)
	all := slices.Concat(given, found, generated)
	if len(result.hashed) > 0 {
		result.Checksums = result.hashed.ofSecrets(slices.Concat(given, found, drawnValues(drawn)))
	}

	copied := r.notByChance(objects, exposures(objects, slices.Concat(given, found)), drawn)
	made := exposures(objects, generated)
	switch {
	case len(made) > 0 && (len(copied) == 0 || made[0].before(copied[0])):
		return made[0].refusal(objects, "a value that it generated for a Secret", all)
	case len(copied) > 0:
		return copied[0].refusal(objects, "a value from a Secret", all)
	}
	return nil
}

func (e exposure) before(other exposure) bool {
	return e.object < other.object || (e.object == other.object && e.field < other.field)
}

func drawnValues(drawn *chance) (values []secretValue) {
	for _, value := range slices.Concat(drawn.texts, drawn.keys) {
		if len(value) >= shortestFound {
			values = append(values, withLines(value))
		}
	}
	return values
}

// generatedValues gives the random values that went into Secrets, and marks those Secrets.
func (r *renderer) generatedValues(objects []scanned, drawn *chance) []secretValue {
	var generated []secretValue
	for _, secret := range drawnValues(drawn) {
		used := false
		for _, object := range objects {
			if object.holds(secret) {
				object.Generated, used = true, true
			}
		}
		if used && len(secret.value) >= shortestPassword {
			generated = append(generated, secret)
		}
	}
	if len(drawn.texts) == 0 || !slices.ContainsFunc(objects, func(object scanned) bool { return len(object.data) > 0 }) {
		return generated
	}
	// A template may cut or hash what it draws. Whatever it does, the result changes with the draw.
	control, alike := r.control(objects, pass{chance: drawn.again(textFunctions...)})
	for i, object := range objects {
		for _, key := range slices.Sorted(maps.Keys(object.data)) {
			value := object.data[key]
			changed := alike && control[i].data[key] != value
			if changed {
				object.DrawnKeys = append(object.DrawnKeys, key)
			}
			object.Generated = object.Generated || changed || !alike
			if changed && len(value) >= shortestPassword {
				generated = append(generated, whole(value))
			}
		}
	}
	return generated
}

// notByChance drops the exposures that are there without the secret too, as a user "postgres" is in an image's name.
func (r *renderer) notByChance(objects []scanned, suspects []exposure, drawn *chance) []exposure {
	if len(suspects) == 0 {
		return nil
	}
	var hidden []string
	for _, suspect := range suspects {
		if !slices.Contains(hidden, suspect.secret.value) {
			hidden = append(hidden, suspect.secret.value)
		}
	}
	control, alike := r.control(objects, pass{hidden: hidden, chance: drawn.again()})
	if !alike {
		return suspects
	}
	return slices.DeleteFunc(suspects, func(suspect exposure) bool {
		actual := objects[suspect.object].public[suspect.field]
		return slices.ContainsFunc(control[suspect.object].public, func(other field) bool {
			if other.isKey != actual.isKey || !slices.Equal(other.path, actual.path) {
				return false
			}
			if other.isKey {
				return other.text == actual.text
			}
			// A checksum changes with the secret, and may have a very short one in it by chance.
			return suspect.secret.countIn(other.text) >= suspect.secret.countIn(actual.text) || (isChecksum(other.text) && isChecksum(actual.text) && len(suspect.secret.value) < shortestPassword)
		})
	})
}

var isChecksum = regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString

// control renders again, and reports whether that gave objects which can be compared one by one.
func (r *renderer) control(objects []scanned, p pass) (control []scanned, alike bool) {
	p.control = true
	result, err := r.run(p)
	control = scan(&result.Rendering)
	return control, err == nil && slices.EqualFunc(objects, control, func(a, b scanned) bool { return a.Template == b.Template && a.Kind == b.Kind })
}

// templatePlace matches the file and line with which Helm's errors start.
var templatePlace = regexp.MustCompile(`[-\w./]+/templates/[-\w./]+(:\d+)?`)

// withoutSecrets gives the error of a pass that had no secret value. An error can quote a value
// cut, escaped or encoded, so nothing that looked for it could be sure.
func (r *renderer) withoutSecrets(err error) error {
	hidden := slices.Concat(r.Values.Secrets, r.lookups.secrets)
	if len(hidden) == 0 || charts.ReasonOf(err) != "" || r.lookups.failed {
		return err
	}
	place := templatePlace.FindString(err.Error())
	_, safe := r.run(pass{hidden: hidden, chance: &chance{standIns: true}, control: true})
	if safe != nil && templatePlace.FindString(safe.Error()) == place {
		standIns := regexp.MustCompile(r.Values.Prefix + `(found)?\d+x`)
		return charts.Errorf(charts.RenderFailed, "%s", standIns.ReplaceAllString(safe.Error(), "[redacted]"))
	}
	if place == "" || slices.ContainsFunc(hidden, func(secret string) bool { return strings.Contains(secret, place) }) {
		place = "the chart"
	}
	return charts.Errorf(charts.RenderFailed, "%s fails on a value from a Secret, so its message is withheld; check that the value has the form that the chart expects, and no character that it fails to quote", place)
}

// shorten keeps both ends of a long message, since Helm's start with the place and end with the cause.
func shorten(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage/2]+" ... "+message[len(message)-maxMessage/2:], "")
}
