package testenv

import (
	"errors"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic creates a topic under a new name, ready to use and deleted when the test
// ends. Each config is "name=value".
func (b *Broker) Topic(partitions int, configs ...string) string {
	b.t.Helper()
	topic := uniqueName()
	b.Create(topic, partitions, configs...)
	b.t.Cleanup(func() { _, _ = b.Admin.DeleteTopic(b.context(), topic) }) // the test may have deleted it
	return topic
}

// Create creates the named topic and waits until it is ready to use.
func (b *Broker) Create(topic string, partitions int, configs ...string) {
	b.t.Helper()
	values := map[string]*string{}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		values[name] = &value
	}
	_, err := b.Admin.CreateTopic(b.context(), int32(partitions), -1, values, topic)
	require.NoError(b.t, err)
	b.awaitPartitions(topic, partitions)
}

// Recreate deletes the topic and creates an empty one of the same name.
func (b *Broker) Recreate(topic string, partitions int, configs ...string) {
	b.t.Helper()
	_, err := b.Admin.DeleteTopic(b.context(), topic)
	require.NoError(b.t, err)
	b.await("the topic to go", func() error {
		if _, err := b.partitions(topic); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return errors.Join(errors.New("it is still there"), err)
		}
		return nil
	})
	// A producer remembers the old topic's id and sequence numbers.
	b.producer = b.Client()
	b.Admin = kadm.NewClient(b.producer)
	b.Create(topic, partitions, configs...)
}

// Grow raises the topic's number of partitions to the given total.
func (b *Broker) Grow(topic string, partitions int) {
	b.t.Helper()
	responses, err := b.Admin.UpdatePartitions(b.context(), partitions, topic)
	require.NoError(b.t, errors.Join(err, responses.Error()))
	b.awaitPartitions(topic, partitions)
	b.producer = b.Client() // the old one would refuse the new partitions until its next refresh
	b.Admin = kadm.NewClient(b.producer)
}

// Trim removes everything published so far, as retention would.
func (b *Broker) Trim(topic string) {
	b.t.Helper()
	responses, err := b.Admin.DeleteRecords(b.context(), b.ends(topic).Offsets())
	require.NoError(b.t, errors.Join(err, responses.Error()))
}

func (b *Broker) ends(topic string) kadm.ListedOffsets {
	b.t.Helper()
	ends, err := b.Admin.ListEndOffsets(b.context(), topic)
	require.NoError(b.t, errors.Join(err, ends.Error()))
	return ends
}

// awaitPartitions waits until each of the partitions has a leader that answers.
func (b *Broker) awaitPartitions(topic string, want int) {
	b.t.Helper()
	b.await("topic "+topic, func() error {
		if _, err := b.partitions(topic); err != nil {
			return err
		}
		ends, err := b.Admin.ListEndOffsets(b.context(), topic)
		if got := len(ends[topic]); err == nil && got != want {
			return fmt.Errorf("it has %d partitions of %d", got, want)
		}
		return errors.Join(err, ends.Error())
	})
}

// partitions asks the broker, where kadm might answer from its cache.
func (b *Broker) partitions(topic string) (int, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(b.context(), b.producer)
	if err != nil {
		return 0, err
	}
	return len(response.Topics[0].Partitions), kerr.ErrorForCode(response.Topics[0].ErrorCode)
}
