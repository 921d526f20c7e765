package events

import "encoding/json"

// Desired is what an apply sends, and how the object is to be treated afterwards.
type Desired struct {
	// Resource is the workflow's id for the object, and empty for a step's Job.
	Resource string          `json:"resource,omitempty"`
	Manifest json.RawMessage `json:"manifest"`
	// Secrets are the keys of a Secret whose values only the executor may know.
	Secrets []SecretField `json:"secrets,omitempty"`
	// Base hashes what the resource rendered to before a step's overlay.
	Base string `json:"base,omitempty"`
	// Owned asks for an owner reference to the instance.
	Owned  bool `json:"owned,omitempty"`
	Retain bool `json:"retain,omitempty"`
	// Confirm marks an object that holds data although its kind does not say so.
	Confirm bool `json:"confirm,omitempty"`
	// Ignore lists the paths that others own once the object exists. "*" is every element of a list or map.
	Ignore [][]string `json:"ignore,omitempty"`
	// Unignored lists the paths that are usually ignored, and are sent because a step's overlay sets them.
	Unignored [][]string `json:"borrowed,omitempty"`
	// Replace allows deleting the object when an immutable field changes.
	Replace     bool `json:"replace,omitempty"`
	ReportDrift bool `json:"reportDrift,omitempty"`
	// After lists the resources that must outlast this one.
	After []string `json:"after,omitempty"`
	// Release is the id of the release that a chart's object belongs to. Hook is set on a hook, and differs each time that this is to run.
	Release string `json:"release,omitempty"`
	Hook    string `json:"hook,omitempty"`
}

// SecretField is one key of a Secret. Its value is its parts, joined.
type SecretField struct {
	Key   string       `json:"key"`
	Parts []SecretPart `json:"parts"`
}

// Rendered gives the one part of a value that a chart has rendered, and for any other value a part with no Render.
func (f SecretField) Rendered() SecretPart {
	if len(f.Parts) != 1 {
		return SecretPart{}
	}
	return f.Parts[0]
}

// SecretPart is plain text, a key of another Secret in the same namespace, a random value, or one that a chart has rendered.
type SecretPart struct {
	Text   string `json:"text,omitempty"`
	Secret string `json:"secret,omitempty"`
	Key    string `json:"key,omitempty"`
	// Random is a length. A random part is always the whole value.
	Random int `json:"random,omitempty"`
	// Render is the saved render that has the whole value, under its keyed Hash. Generated means that the chart made it up.
	Render    string `json:"render,omitempty"`
	Hash      string `json:"hash,omitempty"`
	Generated bool   `json:"generated,omitempty"`
	// Redrawn means that the chart made it up in place of an earlier one, which could not be kept.
	Redrawn bool `json:"redrawn,omitempty"`
}

// Sources lists the parts that copy from a Secret other than the one being made.
func (d *Desired) Sources(ownName string) []SecretPart {
	var sources []SecretPart
	for _, field := range d.Secrets {
		for _, part := range field.Parts {
			if part.Secret != "" && part.Secret != ownName {
				sources = append(sources, part)
			}
		}
	}
	return sources
}

// Source is NAME/KEY of the value that a part copies.
func (p SecretPart) Source() string { return p.Secret + "/" + p.Key }
