package workers

import (
	"cmp"

	"github.com/reckon-dev/reckon/events"
)

// shares divides a pool of slots among tenants. Each may take another only while it has fewer than are free.
// One alone therefore gets half of the pool, a second half of the rest, and none can take the last from the others.
type shares struct {
	// most is what one tenant alone can take. Zero is no limit.
	most  int
	taken map[string]int
	total int
}

func (s *shares) allows(tenant string) bool { return s.most == 0 || s.taken[tenant] < 2*s.most-s.total }

func (s *shares) take(tenant string) {
	if s.taken == nil {
		s.taken = map[string]int{}
	}
	s.taken[tenant]++
	s.total++
}

func (s *shares) release(tenant string) {
	s.total--
	s.taken[tenant]--
	if s.taken[tenant] == 0 {
		delete(s.taken, tenant)
	}
}

// tenantOf gives an object's namespace or, if it has none, its kind. The two cannot clash, since only kinds have capital letters.
func tenantOf(ref events.Ref) string { return cmp.Or(ref.Namespace, ref.Kind) }

// tenantOfTask needs the lock. It is empty for a name of which nothing is known yet.
func (w *Worker) tenantOfTask(task Task) string {
	switch task.kind {
	case lookAtName:
		if ref, uid := w.world.Instance(task.key); uid != "" {
			return tenantOf(ref)
		}
		if n := w.names[task.key]; n != nil && len(n.incarnations) > 0 {
			return n.incarnations[0].tenant()
		}
		return ""
	case rereadQuery:
		return tenantOf(task.query.ref())
	default:
		return tenantOf(task.object)
	}
}

// lane holds the due tasks of one priority. Its tenants take turns, and each one's tasks go in order.
type lane struct {
	tasks map[string][]*taskState
	turns []string
}

func (l *lane) push(tenant string, state *taskState) {
	if l.tasks == nil {
		l.tasks = map[string][]*taskState{}
	}
	if len(l.tasks[tenant]) == 0 {
		l.turns = append(l.turns, tenant)
	}
	l.tasks[tenant] = append(l.tasks[tenant], state)
}

// pop gives the next task of the first tenant that may take a slot, or nil.
func (l *lane) pop(slots *shares) (string, *taskState) {
	if slots.most > 0 && slots.total == 2*slots.most {
		return "", nil
	}
	for i, tenant := range l.turns {
		if !slots.allows(tenant) {
			continue
		}
		copy(l.turns[1:], l.turns[:i]) // those passed over keep their place
		l.turns = l.turns[1:]
		tasks := l.tasks[tenant]
		first := tasks[0]
		tasks[0] = nil
		if len(tasks) == 1 {
			delete(l.tasks, tenant)
		} else {
			l.tasks[tenant], l.turns = tasks[1:], append(l.turns, tenant)
		}
		return tenant, first
	}
	return "", nil
}

func (w *Worker) borrow(pool *shares, tenant string) (allowed bool) {
	w.locked(func() {
		allowed = pool.allows(tenant)
		if allowed {
			pool.take(tenant)
		}
	})
	return allowed
}
