//go:build !race

package source

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The race detector makes pools forget, and turns off optimisations that this relies on.
func TestEachAllocatesNothingPerRecord(t *testing.T) {
	for codec := range codecs {
		ch, n := events(t, codec, 500, kmsg.Header{Key: "ce_type", Value: []byte("t")}, kmsg.Header{Key: "ce_id"})
		allocations := testing.AllocsPerRun(10, func() { assert.NoError(t, ch.Each(ignore)) })
		assert.Less(t, allocations, float64(n)/20, codec)
	}
}
