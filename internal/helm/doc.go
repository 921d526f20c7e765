// Package helm fetches and renders charts, and reads and writes Helm's releases. Its [Client] is the real [charts.Helm].
//
// A template can loop for ever, and Go can neither stop a goroutine nor bound its memory. So all that
// runs or parses a chart does so in a child process, which is this same executable: importing
// the package is enough to make any program, or test binary, able to be one.
//
//   - In the parent, client.go takes requests, pool.go shares out the processes, and process.go talks to one.
//   - In the child, child.go keeps the limits, render.go does what `helm template` does, and secrets.go
//     keeps secret values out of what it returns.
//   - Fetching is in the parent: oci.go, index.go and folder.go are the three kinds of repository.
package helm
