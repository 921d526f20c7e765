package workflow

import "github.com/reckon-dev/reckon/engine/workflow/document"

// Admit gives a copy of an instance with its defaults filled in, and the faults that the API server would find in
// its spec, those of validation and immutable markers aside.
func (r *Revision) Admit(instance document.Document) (map[string]any, document.Problems) {
	var faults document.Report
	value, err := document.Canonical(instance.Object)
	root := instance.Root().WithValue(value)
	switch {
	case err != nil:
		faults.Errorf(root, "%v", err)
	case r.defines != nil:
		r.defines.schema.FillDefaults(value)
		r.defines.schema.Validate(&faults, root)
	}
	object, _ := value.(map[string]any)
	return object, faults.Problems()
}
