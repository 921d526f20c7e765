package workers

import (
	"bytes"
	"sync"

	"github.com/reckon-dev/reckon/engine/workflow"
	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/internal/kube"
	"github.com/reckon-dev/reckon/projections"
)

// cache is what a worker's tasks share in memory, and the ports that fill it. Nothing in it can write to a cluster or the log.
type cache struct {
	readPorts
	owned [events.Buckets]bool
	// push queues a task. It needs the lock.
	push func(Task, priority)

	// mu guards what follows, and is never held across a call to a port.
	mu          sync.Mutex
	world       *projections.World
	names       map[events.Key]*name
	definitions map[string]definition
	rollouts    map[string]*rolloutCache
	outboxes    map[string]*outbox
	// workflowChanges counts those changes in the definitions and the rollouts that a look at rest may notice.
	workflowChanges uint64
	// workflowsRead names the Workflows that this worker has read from the cluster, and not only observed.
	workflowsRead map[string]bool
	// workflowsListed means that the cluster's Workflows have been listed, and each has a definition.
	workflowsListed bool
	revisions       map[string]*workflow.Revision
	// unusedRevisions are those that nothing has needed since the last resync.
	unusedRevisions map[string]bool
	// scopes says of each kind that has been resolved whether it is namespaced.
	scopes map[kube.Kind]bool
	// fetched is what each repository last gave, and chartKinds holds the kinds that are known to be stored.
	fetched    map[chartAccess]fetchedChart
	chartKinds map[revisionKind]bool
	queries    queries
	holds      *holdIndex
	// unexplained has, for each name that is being looked at, the changes that may yet prove to be echoes.
	unexplained map[events.Key][]unexplained
}

func newCache(ports readPorts, push func(Task, priority)) *cache {
	return &cache{
		readPorts: ports, push: push, world: projections.NewWorld(), names: map[events.Key]*name{}, definitions: map[string]definition{},
		rollouts: map[string]*rolloutCache{}, outboxes: map[string]*outbox{}, workflowsRead: map[string]bool{},
		revisions: map[string]*workflow.Revision{}, scopes: map[kube.Kind]bool{}, queries: newQueries(), holds: newHoldIndex(),
		fetched: map[chartAccess]fetchedChart{}, chartKinds: map[revisionKind]bool{}, unexplained: map[events.Key][]unexplained{},
	}
}

func (c *cache) owns(key events.Key) bool { return c.owned[key.Bucket()] }

// locked runs a function that reads or changes what the worker's tasks share.
func (c *cache) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// enqueue asks for a look at a name. It needs the lock.
func (c *cache) enqueue(key events.Key, level priority) {
	if key != "" && c.owns(key) {
		c.push(Task{kind: lookAtName, key: key}, level)
	}
}

// cachedCopy returns the world's copy of an object, or nil.
func (c *cache) cachedCopy(role events.Role, ref events.Ref) *projections.Copy {
	return c.lookUp(role, ref).cached
}

// parse gives the zero object for no copy, or for bytes that are not an object.
func parse(cached *projections.Copy) kube.Object {
	if cached == nil {
		return kube.Object{}
	}
	object, _ := kube.Parse(cached.Object)
	return object
}

func metadataOf(cached *projections.Copy) kube.Metadata { return parse(cached).Metadata }

// lookup is what the world had of an object just before a request about it. Updating the
// world through it keeps the response from replacing anything newer that was observed meanwhile.
type lookup struct {
	cache  *cache
	role   events.Role
	ref    events.Ref
	cached *projections.Copy
	// restores is how many restores of etcd the world knew of at that time.
	restores int
	// by is the incarnation that makes the request, if any.
	by string
}

func (c *cache) lookUp(role events.Role, ref events.Ref) lookup {
	l := lookup{cache: c, role: role, ref: ref}
	c.locked(func() { l.restores, l.cached = c.world.Restores(), c.world.Get(role, ref) })
	return l
}

// update puts a response in the world. The zero object means that there is no such object.
// A child that has lost its label is treated as gone, since no watch would keep its copy current.
func (l lookup) update(object kube.Object) {
	response := projections.Copy{Role: l.role, Ref: l.ref, UID: object.UID, Version: object.Version(), Object: object.Raw}
	world, watched := l.cache.world, object.Exists()
	switch l.role {
	case events.RoleInstance:
		response.Instance = l.ref.Key()
	case events.RoleChild:
		response.Instance = events.Key(object.Labels[events.LabelInstance])
		watched = response.Instance.Valid() && l.cache.owns(response.Instance)
	case events.RoleShared, events.RoleReference:
	}
	l.cache.locked(func() {
		defer l.wakeOwner(world.Get(l.role, l.ref))
		if !watched {
			world.MarkGone(l.cached)
			if l.cached != nil {
				l.explain(l.cached.Instance, l.cached.UID, 0)
			}
			return
		}
		if l.cached != nil && l.cached.Version > response.Version {
			world.Retract(l.cached)
		}
		world.AddResponse(l.restores, response)
		l.explain(response.Instance, response.UID, response.Version)
	})
}

// wakeOwner asks for a look at another incarnation whose child the response has changed. The observation
// of that change will repeat what the world already has, and so will wake nobody. It needs the lock.
func (l lookup) wakeOwner(before *projections.Copy) {
	if l.role != events.RoleChild || before == nil || l.by != "" && bytes.Contains(before.Object, []byte(l.by)) {
		return
	}
	if after := l.cache.world.Get(l.role, l.ref); after == nil || after.UID != before.UID || after.Version != before.Version {
		l.cache.enqueue(before.Instance, urgent)
	}
}
