package workflow

import (
	"slices"

	"github.com/reckon-dev/reckon/engine/workflow/document"
	"github.com/reckon-dev/reckon/engine/workflow/expr"
)

// Reads gives all that expressions, status fields aside, can see of "self", a use or a resource. It includes what
// they read through previous and each, and onChange paths. For an id that stands for a list, the paths apply to
// each element. It is nil if nothing is read.
func (r *Revision) Reads(id string) document.Paths { return r.reads[id] }

// InputReads is [Revision.Reads] less what only a wait reads. A change there starts no run.
func (r *Revision) InputReads(id string) document.Paths {
	if r.waitReads[id] == nil {
		return r.reads[id]
	}
	return r.inputReads[id]
}

// WaitReads gives what the conditions of wait steps read of "self" or a use, or nil.
func (r *Revision) WaitReads(id string) document.Paths { return r.waitReads[id] }

// OnlyWaitsOn is true of a use that is no input at all, since nothing but a wait reads it.
func (r *Revision) OnlyWaitsOn(id string) bool {
	return r.waitReads[id] != nil && r.inputReads[id] == nil
}

// AnnotationsRead lists the annotations of self, a use or a resource that the revision reads by name.
func (r *Revision) AnnotationsRead(id string) []string { return r.annotationsRead[id] }

// CopiesSecrets reports whether any Secret that the revision makes may hold a secretValue.
func (r *Revision) CopiesSecrets() bool {
	return slices.ContainsFunc(r.templates, sitedTemplate.CopiesSecret)
}

// collectReads gathers, by object, what the templates and onChange read.
func (c *compiler) collectReads() {
	r := c.revision
	r.reads, r.waitReads, r.inputReads = map[string]document.Paths{}, map[string]document.Paths{}, map[string]document.Paths{}
	r.annotationsRead = map[string][]string{}
	for _, t := range r.templates {
		for _, read := range t.Reads() {
			r.noteRead(t, read)
		}
	}
	for _, watched := range c.watched {
		id, path := watched.path[0], watched.path[1:]
		r.noteAnnotation(id, path)
		r.reads[id] = append(r.reads[id], path)
		r.inputReads[id] = append(r.inputReads[id], path)
	}
	for _, reads := range []map[string]document.Paths{r.reads, r.waitReads, r.inputReads} {
		for id, paths := range reads {
			reads[id] = paths.Minimal()
		}
	}
}

func (r *Revision) noteRead(t sitedTemplate, read expr.Read) {
	id := t.site.objectOf(read.Variable)
	r.noteAnnotation(id, read.Path)
	if read.Variable == expr.VarOutputs {
		id = expr.VarOutputs
	}
	if id == "" || t.site.area == inStatus {
		return
	}
	r.reads[id] = append(r.reads[id], read.Path)

	use := r.Use(id)
	switch {
	case use == nil && id != expr.VarSelf: // only self and the uses are inputs
	case use != nil && use.ReadyWhen == t.Template: // evaluated outside any run
	case t.site.isWait && read.Variable == id: // a wait sees the object as it is now, not as the run's inputs have it
		r.waitReads[id] = append(r.waitReads[id], read.Path)
	default:
		r.inputReads[id] = append(r.inputReads[id], read.Path)
	}
}

func (r *Revision) noteAnnotation(id string, path document.Path) {
	if len(path) > 2 && path.HasPrefix(document.Path{"metadata", "annotations"}) && !slices.Contains(r.annotationsRead[id], path[2]) {
		r.annotationsRead[id] = append(r.annotationsRead[id], path[2])
	}
}
