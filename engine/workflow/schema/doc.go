// Package schema is the part of OpenAPI v3 that Reckon writes into CRDs and checks templates against.
//
// An [Expander] makes a [Schema] from the short syntax of defines.spec and args. A schema validates, defaults and
// prunes a value as the API server does.
package schema
