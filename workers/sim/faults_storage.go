package sim

import (
	"math/rand/v2"
	"slices"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/workers/internal/model"
)

func (s *simulation) rollBackBus(random *rand.Rand) bool {
	saved, what := model.Log{}, "wiped"
	if random.IntN(3) > 0 {
		saved, what = s.log.Backup(), "restored from its backup"
		s.tell(faultActor, "JetStream is backed up")
	}
	s.strikeLater(random, faultRollback, "JetStream is "+what, func() { s.rollBack(&saved) })
	return true
}

// strikeLater has a fault count already, since it is certain to come.
func (s *simulation) strikeLater(random *rand.Rand, fault, words string, happen func()) {
	s.faults++
	s.after(random, func() {
		s.faults--
		s.strike(fault, "%s", words)
		happen()
	})
}

// rollBack restarts every process, as each does once it notices.
func (s *simulation) rollBack(saved *model.Log) {
	s.stopAll()
	s.chartKinds = nil
	s.log.Restore(saved)
	if !s.controlled {
		s.storeRevisions()
	}
	s.checker.logWentBack(s.reader.reread(s.records(store.Filter{})))
	s.startAll()
}

func (s *simulation) records(filter store.Filter) (all []events.Stored) {
	_, _ = s.log.Scan(s.ctx, filter, func(stored events.Stored) error { // The model's reads do not fail.
		all = append(all, stored)
		return nil
	})
	return all
}

// damageHistory loses a record that is not its history's last, which would be a rollback.
func (s *simulation) damageHistory(random *rand.Rand) bool {
	lost, ok := pick(random, slices.DeleteFunc(s.records(store.Filter{}), func(stored events.Stored) bool {
		head, _ := s.log.Head(s.ctx, stored.History)
		return stored.Sequence == head
	}))
	if !ok {
		return false
	}
	s.strike(faultDamage, "record %d of %s is damaged", lost.Record.Position, s.checker.byID[lost.History.Incarnation].key)
	s.damage(lost)
	return true
}

func (s *simulation) damage(lost events.Stored) {
	damaged := s.log.Backup()
	damaged.Damage(lost.Sequence)
	s.rollBack(&damaged)
}

func (s *simulation) restoreEtcd(random *rand.Rand) bool {
	saved := s.backUpEtcd()
	s.tell(faultActor, "etcd is backed up")
	s.strikeLater(random, faultRestore, "etcd is restored from its backup", func() { s.restore(saved) })
	return true
}

func (s *simulation) restore(saved backup) {
	s.checker.pods = newPodLedger()
	before := s.hub.Objects()
	s.hub.Restore(saved.snapshot)
	s.repairs = 2
	s.checker.hubWentBack(saved, before)
	s.reportTargets()
}
