// Package workflow is the Workflow format: it checks a definition and compiles it into what the engine runs.
//
// [Compile] gives a [Revision], or every problem that the definition has. A revision is immutable and named by its
// hash; [Load] restores it from [Revision.Bytes] alone, so it runs the same whatever a cluster's schemas become.
// [Revision.Reads] says which parts of an object the expressions can see, so that a change elsewhere can be ignored.
// [Revision.CRD] gives the CRD of the kind that a workflow defines.
//
// Three packages lie beneath: document reads YAML and reports problems, schema is OpenAPI and its short syntax, and
// expr is CEL and templates.
//
// Nothing here does I/O, reads a clock or depends on map order, and a Revision is safe for concurrent use.
package workflow
