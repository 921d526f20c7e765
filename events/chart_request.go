package events

import "encoding/json"

// ChartRequest is what a workflow asks of a chart. The chart is rendered again only when this changes, or a Secret that it names does.
type ChartRequest struct {
	Repository string `json:"repository"`
	Name       string `json:"name"`
	Version    string `json:"version"`
	Digest     string `json:"digest,omitempty"`
	Release    string `json:"release"`
	Namespace  string `json:"namespace"`
	// Values has null in place of each of Secrets.
	Values  json.RawMessage `json:"values,omitempty"`
	Secrets []SecretValue   `json:"secrets,omitempty"`
}

// SecretValue is one of a chart's values that only the executor may know. It is its parts, joined.
type SecretValue struct {
	// Path leads to it from the top of the values. An index of a list is in digits.
	Path  []string     `json:"path"`
	Parts []SecretPart `json:"parts"`
}
