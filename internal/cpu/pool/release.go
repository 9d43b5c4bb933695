package pool

import (
	"math"
	"time"
)

const (
	sweepPeriod = time.Second
	// After quietSweeps with no allocation, all free memory goes back to the system.
	quietSweeps = 4
	// In a busy program memory goes back after staleSweeps unused, which outlasts a slow training step.
	staleSweeps = 60
	// The pool may hold 1/slackShare more than the peak in use, and slackBytes, before growth
	// in one place makes it give memory back in another.
	slackShare = 16
	slackBytes = 32 << 20
)

// Trim gives all free memory back to the system.
func (p *Pool) Trim() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.trim()
}

func (p *Pool) trim() {
	for class, list := range p.tiny {
		for _, address := range list {
			p.small.give(address, class*alignment, p.now)
		}
		p.tiny[class] = nil
	}
	p.release(math.MaxInt64, p.now)
	p.recentPeak = p.inUse
}

// release gives back about that many bytes, of memory that has been free since the given sweep.
func (p *Pool) release(bytes, freeSince int64) {
	bytes -= p.large.release(bytes, freeSince)
	p.small.release(bytes, freeSince)
}

// shedExcess keeps the gaps between blocks from raising the resident memory far above the peak in use.
func (p *Pool) shedExcess(inUse int64) {
	peak := max(p.recentPeak, inUse)
	if excess := p.reserved() - min(peak+peak/slackShare+slackBytes, p.capacity); excess > 0 {
		p.release(excess, p.now)
	}
}

// sweep gives idle memory back. It runs again and again until the pool has gone quiet.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sweeper == nil {
		return
	}
	if p.now++; p.now-p.lastUse > quietSweeps {
		p.trim()
		p.sweeper = nil
		return
	}
	p.release(math.MaxInt64, p.now-staleSweeps)
	p.recentPeak = min(p.recentPeak, p.reserved())
	p.sweeper.Reset(sweepPeriod)
}
