package helm

import (
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
)

var (
	sprigFunctions = sprig.TxtFuncMap()
	// textFunctions give random text, which a template may go on to change.
	textFunctions = []string{"randAlphaNum", "randAlpha", "randAscii", "randNumeric", "randBytes", "uuidv4", "shuffle"}
	// keyFunctions take up to seconds, and what they give is of use only as it is.
	keyFunctions = []string{
		"genPrivateKey", "genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey", "genSignedCert", "genSignedCertWithKey",
		"bcrypt", "htpasswd", "encryptAES",
	}
	// standInTime is what a render with stand-ins takes for now.
	standInTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
)

// chance serves the random functions of one pass, and records what they gave.
type chance struct {
	standIns bool
	// count makes each stand-in differ from the last.
	count int
	// repeat has the results, by function, to give before any is drawn.
	repeat  map[string][][]reflect.Value
	results map[string][][]reflect.Value
	// replay has the texts that the caller wants again, by their index in texts.
	replay map[int]string
	// texts and keys become a rendering's Draws and Keys.
	texts, keys []string
}

// again gives a chance for another pass, in which the functions repeat themselves but for those that are to be redrawn.
func (c *chance) again(redrawn ...string) *chance {
	next := &chance{standIns: c.standIns, count: c.count, repeat: map[string][][]reflect.Value{}}
	for name, results := range c.results {
		if !slices.Contains(redrawn, name) {
			next.repeat[name] = results
		}
	}
	return next
}

func (c *chance) functions(now time.Time) template.FuncMap {
	functions, sources := template.FuncMap{}, sprigFunctions
	if c.standIns {
		functions, now = c.standInFunctions(), standInTime
		sources = functions
	}
	c.results = map[string][][]reflect.Value{}
	for _, name := range slices.Concat(textFunctions, keyFunctions, []string{"randInt"}) {
		functions[name] = c.recorded(name, reflect.ValueOf(sources[name]))
	}
	functions["now"] = func() time.Time { return now }
	return functions
}

// recorded wraps a function by reflection, because the type of sprig's certificates is not exported.
func (c *chance) recorded(name string, function reflect.Value) any {
	return reflect.MakeFunc(function.Type(), func(args []reflect.Value) []reflect.Value {
		var results []reflect.Value
		if earlier := c.repeat[name]; len(earlier) > 0 {
			results, c.repeat[name] = earlier[0], earlier[1:]
		} else if function.Type().IsVariadic() {
			results = function.CallSlice(args)
		} else {
			results = function.Call(args)
		}
		switch value := results[0]; {
		case slices.Contains(textFunctions, name), name == "genPrivateKey": // unlike a certificate, a key never has to be renewed
			text, replayed := c.replay[len(c.texts)]
			if replayed && shapeOf(text) == shapeOf(value.String()) {
				results[0] = reflect.ValueOf(text)
			}
			c.texts = append(c.texts, results[0].String())
		case value.Kind() == reflect.String:
			c.keys = append(c.keys, value.String())
		case value.Kind() == reflect.Struct:
			c.keys = append(c.keys, value.FieldByName("Key").String(), value.FieldByName("Cert").String())
		}
		c.results[name] = append(c.results[name], results)
		return results
	}).Interface()
}

// shapeOf is the same for two texts that one call might give: it is a key's header, or else the length.
func shapeOf(text string) string {
	header, _, _ := strings.Cut(text, "\n")
	if strings.HasPrefix(header, "-----BEGIN ") {
		return header
	}
	return strconv.Itoa(len(text))
}

// certificate has the fields of sprig's.
type certificate struct{ Cert, Key string }

func (c *chance) standInFunctions() template.FuncMap {
	anyText := func(...any) string { return c.standInText(40) }
	anyCertificate := func(...any) certificate {
		return certificate{Cert: c.standInPEM("CERTIFICATE"), Key: c.standInPEM("PRIVATE KEY")}
	}
	return template.FuncMap{
		"randAlphaNum": c.standInText, "randAlpha": c.standInText, "randAscii": c.standInText,
		"randNumeric": func(length int) string { return fill(fmt.Sprintf("9%04d", c.next()), length) },
		"randBytes":   func(length int) string { return base64.StdEncoding.EncodeToString([]byte(c.standInText(length))) },
		"randInt":     func(least, _ int) int { return least },
		"uuidv4":      func() string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", c.next()) },
		"shuffle":     func(text string) string { return text },

		"bcrypt": anyText, "encryptAES": anyText,
		"htpasswd":      func(user, _ string) string { return user + ":" + anyText() },
		"genPrivateKey": func(string) string { return c.standInPEM("PRIVATE KEY") },

		"genCA": anyCertificate, "genCAWithKey": anyCertificate, "genSelfSignedCert": anyCertificate, "genSelfSignedCertWithKey": anyCertificate,
		"genSignedCert": anyCertificate, "genSignedCertWithKey": anyCertificate, "buildCustomCert": anyCertificate,
	}
}

func (c *chance) next() int {
	c.count++
	return c.count
}

// standInText starts with letters that count, so that even short ones differ and can be part of a name.
func (c *chance) standInText(length int) string {
	n := c.next()
	return fill(fmt.Sprintf("%c%c%cstandin", 'a'+n%26, 'a'+n/26%26, 'a'+n/(26*26)%26), length)
}

func (c *chance) standInPEM(kind string) string {
	return fmt.Sprintf("-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", kind, c.standInText(40))
}

func fill(pattern string, length int) string {
	length = max(length, 0)
	return strings.Repeat(pattern, length/len(pattern)+1)[:length]
}
