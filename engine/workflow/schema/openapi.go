package schema

// FromOpenAPI keeps what decides a value's shape, and leaves limits on values to the API server.
func FromOpenAPI(value any) *Schema {
	tree, ok := value.(map[string]any)
	if !ok {
		if value == true {
			return &Schema{}
		}
		return nil
	}
	out := &Schema{
		Type:                  as[string](tree["type"]),
		Default:               tree["default"],
		Enum:                  as[[]any](tree["enum"]),
		Items:                 FromOpenAPI(tree["items"]),
		AdditionalProperties:  FromOpenAPI(tree["additionalProperties"]),
		PreserveUnknownFields: tree["x-kubernetes-preserve-unknown-fields"] == true || tree["x-kubernetes-embedded-resource"] == true,
		IntOrString:           tree["x-kubernetes-int-or-string"] == true || tree["format"] == "int-or-string",
	}
	for _, name := range as[[]any](tree["required"]) {
		out.Required = append(out.Required, as[string](name))
	}
	if properties, ok := tree["properties"].(map[string]any); ok {
		out.Properties = make(map[string]*Schema, len(properties))
		for name, property := range properties {
			out.Properties[name] = FromOpenAPI(property)
		}
	}
	return out
}

// as gives the zero value for a keyword that is absent or of another type.
func as[T any](value any) T {
	typed, _ := value.(T)
	return typed
}
