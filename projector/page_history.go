package projector

import (
	"sync"
	"time"
)

// The status page plots the last historySlots periods.
const (
	historyPeriod = 5 * time.Second
	historySlots  = 60
)

// history is a ring of a projection's recent past. Commits and page views fill
// it as they happen, so it needs no goroutine and costs an idle process nothing.
type history struct {
	mu    sync.Mutex
	slots [historySlots]slot
}

type slot struct {
	period int64 // since 1970
	events int64
	lag    int64 // the highest seen
}

func periodOf(t time.Time) int64 { return t.Unix() / int64(historyPeriod/time.Second) }

func (h *history) note(now time.Time, events, lag int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	period := periodOf(now)
	s := &h.slots[period%historySlots]
	if s.period != period {
		*s = slot{period: period}
	}
	s.events, s.lag = s.events+events, max(s.lag, lag)
}

// read gives events a second and lag for each period, the oldest first.
func (h *history) read(now time.Time) (throughput, lag []float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	throughput, lag = make([]float64, historySlots), make([]float64, historySlots)
	first := periodOf(now) - historySlots + 1
	for _, s := range h.slots {
		if i := s.period - first; i >= 0 && i < historySlots {
			throughput[i], lag[i] = float64(s.events)/historyPeriod.Seconds(), float64(s.lag)
		}
	}
	return throughput, lag
}
