package events

// SourcesRotated says that the values which a Secret copies by secretValue are no longer those that it was given.
type SourcesRotated struct {
	event
	Object Ref `json:"object"`
	// Copied is what [Result.Copied] would now be.
	Copied map[string]string `json:"copied"`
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
