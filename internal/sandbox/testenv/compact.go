package testenv

import (
	"errors"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Compact compacts everything published so far to a topic that has
// cleanup.policy=compact and no open transaction.
//
// Apache Kafka never cleans a partition's newest segment, and starts another only
// when a record arrives. So there Compact publishes copies of a filler to every
// partition that is not empty, and two or more of them stay in the log. Give one that
// the reader under test ignores, with a key that no other record has; only its key,
// value and headers count. The default is a tombstone for the key "filler". The
// in-process broker needs no filler and gets none.
func (b *Broker) Compact(topic string, filler ...*kgo.Record) {
	b.t.Helper()
	if b.fake != nil {
		b.fake.Compact()
		return
	}
	filler = append(filler, &kgo.Record{Key: []byte("filler")})
	publish := func(partition int32) int64 {
		// A segment rolls when a record's timestamp is segment.ms past its first one's.
		time.Sleep(5 * time.Millisecond)
		record := &kgo.Record{Topic: topic, Partition: partition, Key: filler[0].Key, Value: filler[0].Value, Headers: filler[0].Headers}
		b.Produce(record)
		return record.Offset
	}
	b.configure(topic, map[string]string{"segment.ms": "1", "min.cleanable.dirty.ratio": "0"})
	// The second copy supersedes the first, and the third closes its segment. The
	// cleaner works from the oldest segment on, so when the first is gone it is done.
	firsts := map[int32]int64{}
	b.ends(topic).Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			firsts[end.Partition] = publish(end.Partition)
			publish(end.Partition)
			publish(end.Partition)
		}
	})
	for partition, first := range firsts {
		published := time.Now()
		b.await("the log cleaner", func() error {
			if b.nextOffset(topic, partition, first) > first {
				return nil
			}
			if time.Since(published) > time.Second { // the log may have taken up its settings late
				publish(partition)
				published = time.Now()
			}
			return errors.New("a superseded record is still there")
		})
	}
	// Or the cleaner would go on to compact what the test publishes next.
	b.configure(topic, map[string]string{"segment.ms": "604800000", "min.cleanable.dirty.ratio": "1"})
}

// configure changes a topic's settings and waits until the broker shows them.
func (b *Broker) configure(topic string, settings map[string]string) {
	b.t.Helper()
	var changes []kadm.AlterConfig
	for name, value := range settings {
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	responses, err := b.Admin.AlterTopicConfigs(b.context(), changes, topic)
	require.NoError(b.t, err)
	require.NoError(b.t, responses[0].Err, responses[0].ErrMessage)
	b.await("the topic's new settings", func() error {
		described, err := b.Admin.DescribeTopicConfigs(b.context(), topic)
		if err != nil {
			return err
		}
		for _, config := range described[0].Configs {
			if config.Key == "segment.ms" && config.MaybeValue() != settings[config.Key] {
				return errors.New("segment.ms has its old value")
			}
		}
		return described[0].Err
	})
}

// nextOffset returns the offset of the partition's first record at or after from.
func (b *Broker) nextOffset(topic string, partition int32, from int64) int64 {
	b.t.Helper()
	client := b.newClient(kgo.FetchMaxWait(10*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(from)}}))
	defer client.Close()
	for {
		fetches := client.PollRecords(b.context(), 1)
		require.NoError(b.t, fetches.Err())
		if records := fetches.Records(); len(records) > 0 {
			return records[0].Offset
		}
	}
}
