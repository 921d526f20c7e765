// Package membership spreads buckets and watches over the workers that are alive.
//
// Each worker forms its own [View] from the leases that it hears, and derives
// its share from that alone. Views may differ for a few seconds, and two
// workers then do the same work, which the guarded append makes harmless.
package membership
