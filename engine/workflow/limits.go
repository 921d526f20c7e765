package workflow

import "fmt"

// The limits are stated in docs/workflows.md.
const (
	maxDefinitionBytes = 1 << 20
	maxResources       = 500
	maxUses            = 100
	maxPlans           = 100
	maxSteps           = 500       // in one plan
	maxInstanceBytes   = 16 << 20  // of all that an instance renders
	maxStatusBytes     = 512 << 10 // of a workflow's own status fields, as JSON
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
