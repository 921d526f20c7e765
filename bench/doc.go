// Command bench measures Reckon's speed and scale on this machine, and says which targets are met.
//
//	go run -C bench . [FLAG...] [MEASURE...]
//
// It builds reckon from the checkout and runs it with its defaults, so with every
// record synced, on a real control plane on loopback. It needs Linux. The measures:
//
//	engine              runs a second on a cluster that answers at once, beside raw appends
//	charts              podinfo and ingress-nginx installed and upgraded, beside the helm command
//	throughput          instances made ready and deleted a second, beside an operator
//	lone                one instance from create to Ready, beside an operator
//	delayed-throughput  throughput, with 5 ms added to every request and watch event
//	delayed-lone        lone, with that delay
//	app                 a Deployment, Service, ConfigMap and Secret through one upgrade, beside an operator
//	large               the bytes stored for a one-byte edit of a large spec
//	history             the cost of a run as an instance's history grows
//	foreach             the cost of an item as a forEach grows
//	workers             three workers on three NATS nodes
//	harmless            the writes that a revision causes if it changes no child
//	rollout             a revision under the default policy, beside all at once
//	scale               the cost of an instance as their number grows
//	rest                processor and memory over one period of resyncs and comparisons
//	resync              a lone instance during the periodic resync and comparisons
//	restart             a lone instance during a restart
//	comparison          a lone instance during the comparisons that follow a broken connection
//	bulk                a lone instance while many are upgraded, all at once
//
// The usual workload is the Trio: an instance that owns three ConfigMaps, made in
// order and deleted in reverse behind a finalizer.
//
// # Beside an operator
//
// Throughput and lone have four contenders, of which one runs at a time, in an order
// that changes each round: Reckon; the operator in ./operator; that operator again,
// as a control; and the driver making the same writes itself, which is the API
// server's limit. App and -no-limit leave out the last, and six rounds then take every order.
// Ratios to the operator are taken round by round. Their median
// is judged, and comes with an interval of at least 90% from order statistics.
// A ratio is clear if its interval touches neither the control's nor 1. Rounds are
// added, up to -max-rounds, until all are clear; since that looks at the data more
// than once, set -rounds as high as -max-rounds for a figure to publish.
//
// The delay comes from ./proxy, whose processor time has a row of its own.
// In app, the driver stands in for the Deployment controller.
//
// Charts needs helm on the PATH, and the archives in the directory that -charts names.
// Both sides are timed until the pods are ready, which a stand-in makes them at once.
//
// # Growth
//
// History, foreach and scale give the cost of a unit at several sizes, from one sample each.
// Memory is what Reckon holds above its empty self, so tiny sizes give only noise.
//
// Scale and the measures after it share one population, which grows through -population.
// A rest lasts 15 minutes at each size of -rest-at. Resync shares the rest at the largest size, if there
// is one, and otherwise waits only for the next resync. Neither is judged unless Reckon's
// log and metrics show a resync and the comparisons within it, and the progress lines
// say beforehand when these are due. A restart follows a clean stop, and an instance
// that was made while Reckon was down counts from the start of the process.
//
// # Output
//
// Results go to standard output and progress to standard error. A missed target
// does not change the exit status. A megabyte is a million bytes.
package main
