package data

import (
	"fmt"
	"math"

	"github.com/slate/slate/internal/units"
)

// window is the tokens of one row, from start up to end. Those before firstTarget are only context.
type window struct{ start, firstTarget, end int64 }

// part is the training or the held-out part of a corpus, as numbered windows.
type part interface {
	windows() int64
	// window returns the i-th one. Where windows can slide, epochKey chooses how far.
	window(i int64, epochKey uint64) (window, error)
}

// streamPart cuts a stretch of the documents into windows that share their edge tokens, so that each is a target once.
type streamPart struct {
	start, end, seq int64
	count           int64
	slack           int64 // how far the windows can slide together
}

func (p streamPart) windows() int64 { return p.count }

func (p streamPart) window(i int64, epochKey uint64) (window, error) {
	start := p.start + int64(mix(epochKey)%uint64(p.slack+1)) + i*p.seq
	return window{start, start + 1, min(start+p.seq+1, p.end)}, nil
}

// heldCount rounds a fraction of n, to no less than least unless the fraction is zero.
func heldCount(fraction float64, n, least int64) int64 {
	if fraction == 0 {
		return 0
	}
	return max(least, int64(math.Round(fraction*float64(n))))
}

// splitStream holds out the end of the documents.
func (b *Batches) splitStream() error {
	tokens, seq := b.corpus.Tokens(), int64(b.plan.Seq)
	held := heldCount(b.plan.HeldOut, tokens, 2)
	kept := max(0, tokens-held)
	if kept <= seq {
		has := units.Plural(kept, "token", "tokens")
		if held > 0 {
			has += " beside the held-out part"
		}
		return fmt.Errorf("%s is too short: it has %s, and a sequence of %d needs %d: use more text or a smaller --seq",
			b.corpus.name, has, seq, seq+1)
	}
	count := max(1, kept/seq-1) // the window given up is the room to slide
	b.train = streamPart{end: kept, seq: seq, count: count, slack: kept - 1 - count*seq}
	b.held = heldStream(kept, tokens, seq)
	return nil
}

func heldStream(start, end, seq int64) part {
	return streamPart{start: start, end: end, seq: seq, count: max(0, end-start+seq-2) / seq}
}

// holdAll makes the whole of another corpus the held-out part.
func (b *Batches) holdAll(c *Corpus) error {
	seq := int64(b.plan.Seq)
	if b.heldIn, b.held = c, heldStream(0, c.Tokens(), seq); c.Examples() == 0 {
		return nil
	}
	held := &examplePart{corpus: c, seq: seq, count: c.Examples()}
	b.held = held
	return b.splitLong(c, held)
}

// examplePart gives each of its examples a window, and those longer than the sequence some more.
type examplePart struct {
	corpus       *Corpus
	seq          int64
	first, count int64    // its share of the corpus's examples, in the order of splitKey
	extra        []window // all but the first window of each long example
}

// splitKey shuffles the examples before some are held out, since files are often sorted.
// It is not the seed, so that runs with different seeds are judged on the same examples.
const splitKey = 0

func (p *examplePart) windows() int64 { return p.count + int64(len(p.extra)) }

func (p *examplePart) window(i int64, _ uint64) (window, error) {
	if i >= p.count {
		return p.extra[i-p.count], nil
	}
	windows, _, err := p.cover(i)
	if err != nil {
		return window{}, err
	}
	return windows[0], nil
}

// cover returns windows in which each target of the i-th example is a target once, and whether it is longer than one.
// A target sees the example from its start, or else at least half a sequence of it.
func (p *examplePart) cover(i int64) (windows []window, long bool, err error) {
	start, end, err := p.corpus.example(permute(p.first+i, p.corpus.Examples(), splitKey))
	if err != nil || end-start <= p.seq+1 {
		return []window{{start, start + 1, end}}, false, err
	}
	ids, err := p.corpus.read(start, end)
	if err != nil {
		return nil, false, err
	}
	for next := start + 1; next < end; next++ {
		if ids[next-start] < 0 {
			continue
		}
		stop := min(end, max(start+p.seq+1, next+(p.seq+1)/2))
		w := window{stop - p.seq - 1, next, stop}
		for ids[w.end-1-start] < 0 { // what follows the last target changes nothing
			w.end--
		}
		windows, next = append(windows, w), stop-1
	}
	if len(windows) == 0 {
		return nil, false, errDamaged // every example is stored with a target
	}
	return windows, true, nil
}

// addExtra returns the number of examples that are longer than the sequence.
func (p *examplePart) addExtra() (int64, error) {
	var split int64
	for i := range p.count {
		windows, long, err := p.cover(i)
		if err != nil {
			return 0, err
		}
		if long {
			split++
			p.extra = append(p.extra, windows[1:]...)
		}
	}
	return split, nil
}

func (b *Batches) splitExamples() error {
	c, seq := b.corpus, int64(b.plan.Seq)
	heldOut := heldCount(b.plan.HeldOut, c.Examples(), 1)
	if heldOut >= c.Examples() {
		if c.Examples() == 1 {
			b.notices = append(b.notices, c.name+" has only one example, so nothing is held out")
		}
		heldOut = c.Examples() - 1
	}
	train := &examplePart{corpus: c, seq: seq, first: heldOut, count: c.Examples() - heldOut}
	held := &examplePart{corpus: c, seq: seq, count: heldOut}
	b.train, b.held = train, held
	return b.splitLong(c, train, held)
}

// splitLong gives the long examples in some parts of a corpus their other windows, with a notice.
func (b *Batches) splitLong(c *Corpus, parts ...*examplePart) error {
	if c.longestOwn() <= b.plan.Seq {
		return nil
	}
	var split int64
	for _, p := range parts {
		n, err := p.addExtra()
		if err != nil {
			return err
		}
		split += n
	}
	b.notices = append(b.notices, fmt.Sprintf(
		"%s longer than the sequence of %d and split, so some answers see only part of their context: the longest, at %s, needs --seq %d",
		units.Plural(split, "example is", "examples are"), b.plan.Seq, c.longestAt, c.longestOwn()))
	return nil
}
