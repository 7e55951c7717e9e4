package testenv

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Transaction is an open Kafka transaction.
type Transaction struct {
	broker  *Broker
	id      string
	client  *kgo.Client
	records []*kgo.Record
}

// Transaction begins a transaction with a producer of its own.
func (b *Broker) Transaction() *Transaction {
	b.t.Helper()
	id := uniqueName()
	client := b.Client(kgo.TransactionalID(id), kgo.TransactionTimeout(5*patience))
	require.NoError(b.t, client.BeginTransaction())
	return &Transaction{broker: b, id: id, client: client}
}

// Produce is [Broker.Produce] within the transaction.
func (tx *Transaction) Produce(records ...*kgo.Record) {
	tx.broker.t.Helper()
	tx.broker.produce(tx.client, records)
	tx.records = append(tx.records, records...)
}

// Commit commits, and returns once the markers are in the log.
func (tx *Transaction) Commit() {
	tx.broker.t.Helper()
	tx.end(kgo.TryCommit)
}

// Abort aborts, and returns once the markers are in the log.
func (tx *Transaction) Abort() {
	tx.broker.t.Helper()
	tx.end(kgo.TryAbort)
}

func (tx *Transaction) end(outcome kgo.TransactionEndTry) {
	b := tx.broker
	b.t.Helper()
	require.NoError(b.t, tx.client.EndTransaction(b.context(), outcome))
	if len(tx.records) == 0 {
		return
	}
	request := kmsg.NewPtrDescribeTransactionsRequest()
	request.TransactionalIDs = []string{tx.id}
	b.await("the transaction's markers", func() error {
		response, err := request.RequestWith(b.context(), tx.client)
		if err != nil {
			return err
		}
		if state := response.TransactionStates[0].State; !slices.Contains([]string{"CompleteCommit", "CompleteAbort", "Empty"}, state) {
			return fmt.Errorf("its state is %q", state)
		}
		return nil
	})
}
