// Package timeline turns the recorded observations of several objects into one
// account of what changed, who changed it, and where versions may be missing.
package timeline
