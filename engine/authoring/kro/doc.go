// Package kro turns kro ResourceGraphDefinitions into Workflows.
//
// It works on the YAML tree, so the author's comments, order and quoting survive. Every field is either converted or
// refused by name, and the result is compiled before it is handed back.
package kro
