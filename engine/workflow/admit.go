package workflow

import (
	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/schema"
)

// Admit gives a copy of an instance with its defaults filled in, and the problems that the API server would find in
// its spec, those of validation and immutable markers aside.
func (r *Revision) Admit(instance document.Document) (map[string]any, document.Problems) {
	var report document.Report
	value, err := document.Canonical(instance.Object)
	root := instance.Root().WithValue(value)
	switch {
	case err != nil:
		report.Errorf(root, "%v", err)
	case r.defines != nil:
		r.renameFields(value)
		r.defines.schema.FillDefaults(value)
		r.defines.schema.Validate(&report, root)
	}
	object, _ := value.(map[string]any)
	return object, report.Problems()
}

// Args turns the arguments of a request into run.args: typed, defaulted and validated. A string is taken as it is,
// and any other type as JSON. An unknown name is refused.
func (p *Plan) Args(given map[string]string) (map[string]any, error) {
	s := p.args
	if s == nil {
		s = schema.ObjectOf(nil)
	}
	var r document.Report
	args := document.Node{Value: map[string]any{}, Field: "args"}
	values := map[string]any{}
	for _, name := range document.SortedKeys(given) {
		property, ok := s.Properties[name]
		if !ok {
			r.Errorf(args.Get(name), "plan %s has no such argument%s", p.Name, document.Suggest(name, document.SortedKeys(s.Properties)))
			continue
		}
		value, err := property.Parse(given[name])
		if err != nil {
			r.Errorf(args.Get(name), "%v", err)
		}
		values[name] = value
	}
	if r.ErrorCount() == 0 {
		s.FillDefaults(values)
		args.Value = values
		s.Validate(&r, args)
	}
	if r.ErrorCount() > 0 {
		return nil, r.Problems()
	}
	return values, nil
}

// Conform prunes and defaults an instance's spec, in place, as the API server does under this revision's CRD.
// It also gives renamed fields their present names.
func (r *Revision) Conform(instance map[string]any) {
	if r.defines != nil {
		s := r.defines.schema.Properties["spec"]
		r.renameFields(instance)
		s.Prune(instance["spec"])
		s.FillDefaults(instance["spec"])
	}
}
