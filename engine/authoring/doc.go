// Package authoring works on workflows as files, before they reach a cluster: it reads them from paths, folders or
// standard input, lints them together, renders what an instance would get, draws the graph and writes a starter.
package authoring
