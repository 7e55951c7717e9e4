package schema

import (
	"strings"
	"time"
)

// Record is one Kafka record. Its byte slices are reused once the call that
// received it returns.
type Record struct {
	Topic     string
	Partition int32
	Offset    int64
	Time      time.Time
	Key       []byte
	Value     []byte // nil for a tombstone; an empty value is not nil
	Headers   []Header
}

// Header is one header of a Kafka record.
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header with this name, in any letter case, or nil.
func (r Record) Header(name string) []byte {
	for i := len(r.Headers) - 1; i >= 0; i-- {
		if strings.EqualFold(r.Headers[i].Key, name) {
			return r.Headers[i].Value
		}
	}
	return nil
}
