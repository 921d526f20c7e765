package document

// Document gives an object that is written inside another as a document of its own, with its place in the file.
func (n Node) Document() Document {
	object, _ := n.Value.(map[string]any)
	return Document{
		APIVersion: n.Get("apiVersion").Text(), Kind: n.Get("kind").Text(), Name: n.Get("metadata").Get("name").Text(),
		Object: object, file: n.file, place: n.place,
	}
}

// Location is a line of a file. It is zero for a value that did not come from Parse.
type Location struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// Location gives where the value starts.
func (n Node) Location() Location {
	if n.file == nil {
		return Location{}
	}
	return Location{n.file.name, n.place.value().line}
}
