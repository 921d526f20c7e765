// Package document reads YAML and JSON as kubectl does, and reports problems at the line and column that caused them.
//
// [Parse] gives each [Document] of a file. Its values are JSON trees: map[string]any, []any, string, bool, int64,
// float64 and nil. A [Node] is a value with its position, and a [Report] collects each [Problem] found at a node.
// A [Path] leads to a value inside a tree.
package document
