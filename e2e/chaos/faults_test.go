package chaos

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A fault breaks something, and returns what mends it.
type fault struct {
	name   string
	inject func() (mend func())
}

// A lane is a set of faults that take turns. Those of different lanes overlap.
type lane struct {
	faults []fault
	random *rand.Rand
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// standAsideAfter is the longest that a worker keeps its share without the API server.
const standAsideAfter = 21 * time.Second

func (in *installation) workerFaults(random *rand.Rand) lane {
	return lane{random: random, faults: []fault{
		{"kill a worker", func() func() { return killed(&pick(random, in.workers).process) }},
		{"stop a worker", func() func() { return terminated(&pick(random, in.workers).process) }},
		{"pause a worker", func() func() { return pick(random, in.workers).pause() }},
		{"partition a worker from NATS", func() func() { return partitioned(random, pick(random, in.workers).toNATS) }},
		{"partition a worker from the API server", func() func() { return partitioned(random, []*link{pick(random, in.workers).toCluster}) }},
		{"partition a worker from the API server until it leaves", func() func() {
			heal := partitioned(random, []*link{pick(random, in.workers).toCluster})
			time.Sleep(standAsideAfter)
			return heal
		}},
		{"kill all workers", func() func() {
			return all(in.workers, func(w *worker) func() { return killed(&w.process) })
		}},
		{"kill a worker whose writes are on their way", func() func() {
			w := pick(random, in.workers)
			heal := all(append([]*link{w.toCluster}, w.toNATS[random.IntN(2)*3:]...), (*link).partition)
			time.Sleep(2 * time.Second)
			restart := killed(&w.process)
			return func() { heal(); restart() }
		}},
	}}
}

func (in *installation) serverFaults(random *rand.Rand) lane {
	return lane{random: random, faults: []fault{
		{"kill a NATS server", func() func() { return killed(&pick(random, in.nodes).process) }},
		{"stop a NATS server", func() func() { return terminated(&pick(random, in.nodes).process) }},
		{"pause a NATS server", func() func() { return pick(random, in.nodes).pause() }},
		{"partition a NATS server from its peers", func() func() { return partitioned(random, pick(random, in.nodes).routes) }},
		{"partition a NATS server from all", func() func() {
			n := pick(random, in.nodes)
			return partitioned(random, slices.Concat(n.routes, n.clients))
		}},
		{"kill all NATS servers", func() func() {
			return all(in.nodes, func(n *node) func() { return killed(&n.process) })
		}},
		{"fill the quota", in.fillQuota},
		{"pause the API server", func() func() {
			resume, err := in.PauseAPIServer()
			in.note(err)
			return resume
		}},
		{"kill the API server", func() func() {
			in.StopAPIServer()
			return func() { in.note(in.StartAPIServer(context.Background())) }
		}},
		{"restore etcd", func() func() {
			restore := in.backUpEtcd()
			return func() { in.restores = append(in.restores, restore()) }
		}},
	}}
}

func (in *installation) note(err error) {
	if err != nil {
		in.t.Error(err)
	}
}

func killed(p *process) (restart func()) {
	p.kill()
	return p.start
}

func terminated(p *process) (restart func()) {
	p.terminate()
	return p.start
}

// partitioned ends in one of two ways: what was held up arrives late, or is lost.
func partitioned(random *rand.Rand, links []*link) (heal func()) {
	lossy := random.IntN(2) == 0
	return all(links, func(l *link) func() {
		heal := l.partition()
		return func() {
			if lossy {
				l.cut()
			}
			heal()
		}
	})
}

func all[T any](parts []T, inject func(T) func()) (mend func()) {
	var mends []func()
	for _, part := range parts {
		mends = append(mends, inject(part))
	}
	return func() {
		for _, mend := range mends {
			mend()
		}
	}
}

// backUpEtcd returns what takes the cluster back to now.
func (in *installation) backUpEtcd() func() restore {
	snapshot, err := in.Snapshot()
	in.note(err)
	return func() restore {
		in.StopAPIServer()
		done := restore{at: time.Now(), survivors: map[string]bool{}}
		in.note(in.Restore(context.Background(), snapshot))
		in.insist("listing the restored instances", func(ctx context.Context) error {
			list, err := in.shops().List(ctx, metav1.ListOptions{})
			if err == nil {
				for _, shop := range list.Items {
					done.survivors[string(shop.GetUID())] = true
				}
			}
			return err
		})
		return done
	}
}

// fillQuota limits the histories to a little more than they hold, and takes up the rest.
func (in *installation) fillQuota() (lift func()) {
	const filler = "reckon.blob.history.filler"
	setLimit := func(ctx context.Context, room int64) (jetstream.Stream, error) {
		stream, err := in.js.Stream(ctx, historyStream)
		if err != nil {
			return nil, err
		}
		info := stream.CachedInfo()
		if info.Cluster == nil || info.Cluster.Leader == "" {
			return nil, errors.New("the stream has no leader")
		}
		if info.Config.MaxBytes = room; room > 0 {
			info.Config.MaxBytes += int64(info.State.Bytes)
		}
		return in.js.UpdateStream(ctx, info.Config)
	}
	in.insist("limiting the histories", func(ctx context.Context) error {
		_, err := setLimit(ctx, 2<<20)
		return err
	})
	in.insist("filling the histories", func(ctx context.Context) error {
		for size := 256 << 10; size > 0; {
			_, err := in.js.Publish(ctx, filler, make([]byte, size))
			if err != nil && !strings.Contains(err.Error(), "maximum bytes") {
				return err
			} else if err != nil {
				size /= 4
			}
		}
		return nil
	})
	return func() {
		in.insist("lifting the limit", func(ctx context.Context) error {
			stream, err := setLimit(ctx, -1)
			if err == nil {
				err = stream.Purge(ctx, jetstream.WithPurgeSubject(filler))
			}
			return err
		})
	}
}
