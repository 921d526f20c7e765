package inspect

import (
	"slices"
)

// PresentName gives the name of the Workflow that histories know by an original name.
func (in *Installation) PresentName(original string) string {
	name := original
	for _, d := range in.definitions {
		if d.isAccepted && d.original == original && !d.isHandingOver {
			name = d.name
		}
	}
	return name
}

// originalName gives the name under which histories know a Workflow.
func (in *Installation) originalName(name string) string {
	i := slices.IndexFunc(in.definitions, func(d definition) bool { return d.isAccepted && d.name == name })
	if i < 0 {
		return name
	}
	return in.definitions[i].original
}

// isIdle is true of a Workflow that has no instances since another has its kind: one that is refused, or has been renamed.
func (in *Installation) isIdle(d definition) bool {
	return slices.ContainsFunc(in.definitions, func(other definition) bool {
		isSuccessor := d.isHandingOver && other.original == d.original && !other.isHandingOver
		return other.isAccepted && sameKind(other.kind, d.kind) && (!d.isAccepted || isSuccessor)
	})
}
