package source

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestUntilBeatBringsSleepersTogether(t *testing.T) {
	for past, want := range map[time.Duration]time.Duration{
		0: 10 * time.Second, 3 * time.Second: 7 * time.Second, 9999 * time.Millisecond: 10001 * time.Millisecond,
	} {
		synctest.Test(t, func(t *testing.T) { // its clock starts at midnight
			time.Sleep(past)
			assert.Equal(t, want, UntilBeat(10*time.Second))
		})
	}
}
