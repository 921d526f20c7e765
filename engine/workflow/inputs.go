package workflow

import "slices"

// InputReads is [Revision.Reads] less what only a wait reads. A change there starts no run.
func (r *Revision) InputReads(id string) Paths {
	if r.waitReads[id] == nil {
		return r.reads[id]
	}
	return r.inputReads[id]
}

// WaitReads gives what the conditions of wait steps read of "self" or a use, or nil.
func (r *Revision) WaitReads(id string) Paths { return r.waitReads[id] }

// OnlyWaitsOn is true of a use that is no input at all, since nothing but a wait reads it.
func (r *Revision) OnlyWaitsOn(id string) bool {
	return r.waitReads[id] != nil && r.inputReads[id] == nil
}

// collectWaitReads sets apart what waits read. They see self and the uses as they are now, and not as the run pinned them.
func (c *compiler) collectWaitReads() {
	r := c.revision
	r.waitReads, r.inputReads = map[string]Paths{}, map[string]Paths{}
	waits := map[*Template]bool{}
	for _, plan := range r.Plans {
		for _, step := range plan.Steps {
			waits[step.Wait] = true
		}
		for _, path := range plan.OnChange {
			r.inputReads[path[0]] = append(r.inputReads[path[0]], path[1:])
		}
	}
	for _, t := range slices.DeleteFunc(slices.Clone(c.templates), func(t *Template) bool { return t == r.status }) {
		for _, e := range t.expressions {
			for _, read := range e.reads {
				id := t.site.objectOf(read.root)
				switch use := r.Use(id); {
				case use == nil && id != varSelf:
				case use != nil && use.ReadyWhen == t: // it is evaluated outside any run
				case waits[t] && read.root == id:
					r.waitReads[id] = append(r.waitReads[id], read.path)
				default:
					r.inputReads[id] = append(r.inputReads[id], read.path)
				}
			}
		}
	}
	for _, reads := range []map[string]Paths{r.waitReads, r.inputReads} {
		for id, paths := range reads {
			reads[id] = paths.minimal()
		}
	}
}
