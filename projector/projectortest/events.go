package projectortest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"

	"github.com/ratchet/ratchet/schema"
)

// Event is a record with this value: a string or a []byte as it stands, and
// anything else as encoding/json writes it. It panics if that fails.
func Event(value any) schema.Record {
	switch value := value.(type) {
	case string:
		return schema.Record{Value: []byte(value)}
	case []byte:
		return schema.Record{Value: value}
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("projectortest: %v", err))
	}
	return schema.Record{Value: encoded}
}

// CloudEvent is a structured CloudEvent of this type. Its data is written as by [Event].
func CloudEvent(eventType string, data any) schema.Record {
	const envelope = `{"specversion":"1.0","id":"test","source":"projectortest","type":%s,"data":%s}`
	quoted, _ := json.Marshal(eventType) // a string always marshals
	return Event(fmt.Sprintf(envelope, quoted, Event(data).Value))
}

// Tombstone is a record with this key and a null value.
func Tombstone(key string) schema.Record { return schema.Record{Key: []byte(key)} }

// ReadLines reads a JSON Lines file: each line that is not blank is one event's value.
func ReadLines(t T, path string) []schema.Record {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v", err)
	}
	var events []schema.Record
	for line := range bytes.Lines(bytes.TrimPrefix(content, []byte("\uFEFF"))) {
		if line = bytes.TrimSpace(line); len(line) > 0 {
			events = append(events, Event(line))
		}
	}
	if len(events) == 0 {
		t.Fatalf("%s holds no events", path)
	}
	return events
}
