// Package charts is how the rest of Reckon sees Helm: where a chart comes from, what a render
// is given, and what it gives. It does no I/O and links none of Helm, so any package may import it.
//
// [Helm] is the seam: package helm implements it with Helm's SDK, and the simulator with a model.
package charts
