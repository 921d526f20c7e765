// Package web serves the read-only page of `reckon ui`.
//
// A [Site] shows the histories of an export ([FromFile]) or follows those in
// NATS ([Live]). It keeps the fold of each in an index, which filters and pages
// the list, and reads an incarnation's records only when its page asks.
//
// The page is the files in assets, embedded as they are written. It builds its
// elements from the JSON under /api and never from markup, and the content
// security policy has the browser hold it to that.
package web
