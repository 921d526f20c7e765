package workflow

import "fmt"

// The limits are stated in docs/workflows.md.
const (
	// MaxFileBytes is the most that Parse accepts.
	MaxFileBytes = 4 << 20

	maxDefinitionBytes  = 1 << 20
	maxNesting          = 100
	maxValues           = 500_000 // in one file, with aliases expanded
	maxMarks            = 250_000 // in one file
	maxSchemaFields     = 10_000  // with custom types expanded
	maxResources        = 500
	maxUses             = 100
	maxPlans            = 100
	maxSteps            = 500 // in one plan
	maxItems            = 1000
	maxExpressions      = 5000
	maxOperations       = 1000 // in one expression
	maxTotalOperations  = 50_000
	maxOptionalMacros   = 5 // in one expression
	maxExpressionLength = 10_000
	maxCost             = 1_000_000
	maxForEachCost      = 20_000_000 // of one expression, for all the items
	maxInstanceBytes    = 16 << 20   // of all that an instance renders
	maxRenderedBytes    = 4 << 20    // of one template
	maxStatusBytes      = 512 << 10  // of a workflow's own status fields, as JSON
	maxRandomLength     = 1024
	maxProblems         = 200
)

// ObjectOverhead is what each object counts for beside its manifest, since the history keeps more of it than that.
const ObjectOverhead = 256

// CheckRenderedSize refuses a number of bytes that is over the limit on all that an instance renders.
func CheckRenderedSize(bytes int) error {
	if bytes > maxInstanceBytes {
		return fmt.Errorf("this takes the instance past the limit of %d MiB on all that it renders; make fewer or smaller objects, or share them among instances", maxInstanceBytes>>20)
	}
	return nil
}
