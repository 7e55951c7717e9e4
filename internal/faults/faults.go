//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/projector"
)

// fault is one kind of fault. inject returns once it is lifted.
type fault struct {
	name   string
	inject func(*trial, context.Context) error
}

var faults = []fault{
	{"kill -9", (*trial).kill},
	{"kill -9 in mid-write", midWrite((*trial).kill)},
	{"SIGSTOP", (*trial).freeze},
	{"SIGSTOP in mid-write", midWrite((*trial).freeze)},
	{"broker lost", (*trial).loseBroker},
	{"leaders moved", (*trial).moveLeaders},
	{"Kafka connections cut", onLinks(toKafka, (*link).cut)},
	{"Kafka connections silent", onLinks(toKafka, (*link).silence)},
	{"PostgreSQL crashed", (*trial).crashDatabase},
	{"database read-only", (*trial).turnReadOnly},
	{"database out of space", (*trial).fillDisk},
	{"database restored", (*trial).restoreDatabase},
	{"database connections cut", onLinks(toDatabase, (*link).cut)},
	{"database connections silent", onLinks(toDatabase, (*link).silence)},
	{"cut during a commit", duringCommit((*link).cut)},
	{"silent during a commit", duringCommit((*link).silence)},
}

// trial is one injection of a fault.
type trial struct {
	*rig
	timing
	victim *instance
}

// linger lets a fault last for up to two seconds.
func (t *trial) linger(ctx context.Context) error {
	return pipeline.Sleep(ctx, time.Duration(200+t.random.IntN(1800))*time.Millisecond)
}

func (t *trial) kill(context.Context) error {
	t.victim.process.Kill()
	return t.victim.start()
}

func (t *trial) freeze(ctx context.Context) (err error) {
	wake := time.Now().Add(projector.DefaultSessionTimeout + time.Second)
	if err := t.victim.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	if t.takeover, err = t.probe(ctx); err == nil {
		err = pipeline.Sleep(ctx, time.Until(wake))
	}
	return errors.Join(err, t.victim.signal(syscall.SIGCONT))
}

// midWrite injects a fault while PostgreSQL has all of a batch but its COMMIT,
// so that the victim's backend holds the locks on rows and checkpoints.
func midWrite(inject func(*trial, context.Context) error) func(*trial, context.Context) error {
	return func(t *trial, ctx context.Context) error {
		commit, err := t.victim.database.holdCommit(ctx)
		if err != nil {
			return err
		}
		defer commit.release()
		return inject(t, ctx)
	}
}

// duringCommit breaks a link either just before a COMMIT arrives or just after.
// The victim cannot tell which.
func duringCommit(damage func(*link)) func(*trial, context.Context) error {
	return func(t *trial, ctx context.Context) error {
		commit, err := t.victim.database.holdCommit(ctx)
		if err != nil {
			return err
		}
		defer commit.release()
		if t.random.IntN(2) == 0 {
			commit.deliverUnanswered()
		}
		damage(t.victim.database)
		t.victim.database.mend()
		return nil
	}
}

func toKafka(i *instance) []*link    { return i.brokers }
func toDatabase(i *instance) []*link { return []*link{i.database} }

// onLinks breaks the links of one instance, or of all.
func onLinks(links func(*instance) []*link, damage func(*link)) func(*trial, context.Context) error {
	return func(t *trial, ctx context.Context) error {
		victims := []*instance{t.victim}
		if t.random.IntN(2) == 0 {
			victims = t.instances
		}
		for _, victim := range victims {
			for _, l := range links(victim) {
				damage(l)
				defer l.mend()
			}
		}
		return t.linger(ctx)
	}
}

func (t *trial) loseBroker(ctx context.Context) (err error) {
	id := 1 + t.random.IntN(brokers)
	if err := t.kafka.Kill(id); err != nil {
		return err
	}
	if t.takeover, err = t.probe(ctx); err != nil {
		return err
	}
	return t.kafka.Restart(ctx, id)
}

// moveLeaders gives every partition another leader.
func (t *trial) moveLeaders(ctx context.Context) error {
	before, err := t.partitions(ctx)
	if err != nil {
		return err
	}
	step := int32(t.random.IntN(brokers - 1))
	var assignments kadm.AlterPartitionAssignmentsReq
	for id, p := range before {
		next := (p.Leader + step) % brokers
		assignments.Assign(topic, id, []int32{next + 1, (next+1)%brokers + 1, (next+2)%brokers + 1})
	}
	return await(ctx, "the leaders to move", func() error {
		if _, err := t.admin.AlterPartitionAssignments(ctx, assignments); err != nil {
			return err
		}
		if _, err := t.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: ids(before)}); err != nil {
			return err
		}
		after, err := t.partitions(ctx)
		for id, p := range after {
			if p.Leader == before[id].Leader {
				return fmt.Errorf("broker %d still leads partition %d", p.Leader, id)
			}
		}
		return err
	})
}

func ids(partitions kadm.PartitionDetails) map[int32]struct{} {
	set := map[int32]struct{}{}
	for id := range partitions {
		set[id] = struct{}{}
	}
	return set
}

func (t *trial) crashDatabase(ctx context.Context) error {
	return t.database.whileHalted(func() error { return t.linger(ctx) })
}

func (t *trial) turnReadOnly(ctx context.Context) error {
	return t.untilRefused(ctx, "SQLSTATE 25006", t.database.setReadOnly)
}

func (t *trial) fillDisk(ctx context.Context) error {
	return t.untilRefused(ctx, "SQLSTATE 53100", t.database.disk.setFull)
}

// untilRefused keeps a fault on until an instance has met it, and a while longer.
func (t *trial) untilRefused(ctx context.Context, complaint string, set func(context.Context, bool) error) error {
	before := t.complaints(complaint)
	if err := set(ctx, true); err != nil {
		return err
	}
	err := await(ctx, "an instance to log "+complaint, func() error {
		if t.complaints(complaint) == before {
			return errors.New("none has")
		}
		return nil
	})
	return errors.Join(err, t.linger(ctx), set(ctx, false))
}

// restoreDatabase takes a copy of the server's files, lets every partition move
// on, and puts the copy back.
func (t *trial) restoreDatabase(ctx context.Context) error {
	if err := t.database.whileHalted(t.database.backUp); err != nil {
		return err
	}
	if _, err := t.probe(ctx); err != nil {
		return err
	}
	return errors.Join(t.linger(ctx), t.database.whileHalted(t.database.restore))
}
