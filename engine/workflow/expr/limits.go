package expr

// The limits are stated in docs/workflows.md.
const (
	maxItems            = 1000
	maxExpressions      = 5000
	maxOperations       = 1000 // in one expression
	maxTotalOperations  = 50_000
	maxOptionalMacros   = 5 // in one expression
	maxExpressionLength = 10_000
	maxCost             = 1_000_000
	maxForEachCost      = 20_000_000 // of one expression, for all the items
	maxRenderedBytes    = 4 << 20    // of one template
	maxRandomLength     = 1024
)
