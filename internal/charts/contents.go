package charts

// Contents is what the commands for authors read of a chart without rendering it.
type Contents struct {
	Metadata
	// Defaults are the chart's values, with each subchart's under its name.
	Defaults map[string]any
	// Templates are the texts of the chart's own, by the names that errors give them.
	Templates map[string]string
}
