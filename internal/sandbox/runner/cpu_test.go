package runner

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWaitingWithinATurnIsNotCPUTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 5 * time.Second
		budget := &cpuBudget{left: limit, watchdog: newWatchdog(), hung: func() { t.Error("the turn was reported as hung") }}
		budget.begin()
		time.Sleep(2 * limit) // As a stateful object waits for its pages.
		assert.NoError(t, budget.poll())
		assert.NoError(t, budget.end())
		time.Sleep(time.Second) // The watchdog's goroutine ends.
	})
}
