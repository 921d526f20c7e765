package engine

import (
	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// templateObjects gives a template's one object.
func templateObjects(_ *State, resource *workflow.Resource, scope expr.Scope) ([]sourceObject, error) {
	manifest, secrets, err := resource.Template.Manifest(scope)
	return []sourceObject{{kind: resource.Kinds[0], manifest: manifest, secrets: secrets}}, err
}
