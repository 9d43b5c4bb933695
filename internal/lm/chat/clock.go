package chat

import (
	"errors"
	"sync"
	"time"

	"github.com/slate/slate/internal/lm/jinja"
)

// The budget sees values and steps, and not how long each takes. The clock bounds that, whatever it is.
const (
	// Each tick is charged for the time that the process ran in it, and at most its length, so
	// a busy machine or a suspension costs a template nothing.
	tick = 20 * time.Millisecond
	// A rendering has one tick of its own, and timePerMiB for each MiB of the chat.
	timePerMiB = 2 * time.Second
	// fullReserve is what the renderings of a template may take beyond that, all together. What they leave of their own refills it.
	fullReserve = 3 * time.Second
)

var errTooSlow = errors.New("it takes too much time")

// clock is shared by the renderings of a template, so that one which is slow on every row is refused too.
type clock struct {
	mu      sync.Mutex
	reserve time.Duration
	ran     func() time.Duration // by the process, so far
}

// add changes the reserve, and reports whether any is left.
func (c *clock) add(d time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserve = min(c.reserve+d, fullReserve)
	return c.reserve >= 0
}

// run gives up on work that takes too long. The caller must then make the work fail.
func (c *clock) run(inputBytes int, work func() (jinja.Output, error)) (jinja.Output, error) {
	type result struct {
		out jinja.Output
		err error
	}
	done := make(chan result, 1)
	go func() {
		out, err := work()
		done <- result{out, err}
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for own, last := tick+timePerMiB/(1<<20)*time.Duration(inputBytes), c.ran(); ; {
		select {
		case r := <-done:
			c.add(own)
			return r.out, r.err
		case <-ticker.C:
			now := c.ran()
			spent := min(now-last, tick)
			if last = now; own >= spent {
				own -= spent
			} else if !c.add(-spent) {
				return jinja.Output{}, errTooSlow
			}
		}
	}
}
