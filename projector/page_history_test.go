package projector

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHistorySumsEventsKeepsPeakLagAndForgets(t *testing.T) {
	var h history
	start := time.Unix(1_000_000, 0)
	h.note(start, 10, 7)
	h.note(start.Add(time.Second), 5, 3)
	h.note(start.Add(2*historyPeriod), 5, 1)
	throughput, lag := h.read(start.Add(2 * historyPeriod))
	assert.Equal(t, []float64{0, 3, 0, 1}, throughput[historySlots-4:])
	assert.Equal(t, []float64{0, 7, 0, 1}, lag[historySlots-4:])

	lap := start.Add(historySlots * historyPeriod)
	h.note(lap, 0, 2)
	throughput, lag = h.read(lap.Add(2 * historyPeriod))
	assert.Zero(t, slices.Max(throughput))
	assert.Equal(t, 2.0, slices.Max(lag))
}
