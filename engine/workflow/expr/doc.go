// Package expr compiles and evaluates templates: JSON trees with ${CEL expressions} in their strings.
//
// A [Compiler] makes a [Template] and works out what it reads. [Compiler.Check] compares it with schemas, which only
// finds mistakes: expressions run untyped, so no schema can change a result. A template is evaluated against a [Scope],
// within limits on cost and size. A value that does not exist yet gives a [MissingError].
//
// Nothing here does I/O, reads a clock or depends on map order, and a Template is safe for concurrent use.
package expr
