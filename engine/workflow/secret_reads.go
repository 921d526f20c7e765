package workflow

import "slices"

// CopiesSecrets reports whether any Secret that the revision makes may hold a secretValue.
func (r *Revision) CopiesSecrets() bool { return r.copiesSecrets }

// AnnotationsRead lists the annotations of self, a use or a resource that the revision reads by name.
func (r *Revision) AnnotationsRead(id string) []string { return r.annotationsRead[id] }

func (c *compiler) collectSecretReads() {
	r := c.revision
	r.annotationsRead = map[string][]string{}
	note := func(id string, path Path) {
		if len(path) > 2 && path.hasPrefix(Path{"metadata", "annotations"}) && !slices.Contains(r.annotationsRead[id], path[2]) {
			r.annotationsRead[id] = append(r.annotationsRead[id], path[2])
		}
	}
	for _, t := range c.templates {
		for _, e := range t.expressions {
			r.copiesSecrets = r.copiesSecrets || e.callsSecretValue
			for _, read := range e.reads {
				note(t.site.objectOf(read.root), read.path)
			}
		}
	}
	for _, plan := range r.Plans {
		for _, path := range plan.OnChange {
			note(path[0], path[1:])
		}
	}
}
