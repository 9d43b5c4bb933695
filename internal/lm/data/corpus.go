package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/slate/slate/internal/units"
)

// Corpus is tokenized data in a mapped file. It is safe for use by many goroutines.
type Corpus struct {
	summary    summary
	name       string
	files      []string
	longestAt  string
	notices    []string
	source     string
	firstKey   string  // under which the first release cached the same data, if it read the same files
	evaluation *Corpus // of other data or a dataset's other split; may be nil

	mu            sync.RWMutex // keeps Close from unmapping under a read
	view          io.ReaderAt  // nil once closed
	unmap         func() error
	file          *os.File
	removeOnClose string
}

func openCorpus(path string) (*Corpus, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	c := &Corpus{file: file}
	size, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		c.summary, err = readSummary(file, size)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	c.view, c.unmap = mapFile(file, size)
	return c, nil
}

// describe gives the summary's places the names that the files have today.
func (c *Corpus) describe(name string, list *listing) {
	where := func(at place) string {
		if at.File < 0 || at.File >= len(list.files) {
			return name
		}
		if at.Line == 0 {
			return list.files[at.File].name
		}
		return fmt.Sprintf("%s:%d", list.files[at.File].name, at.Line)
	}
	c.name, c.longestAt, c.notices = name, where(c.summary.LongestAt), list.notices
	tell := func(prefix string, all notes) {
		for _, n := range all {
			notice := where(n.place) + ": " + prefix + n.Text
			if n.Repeats > 0 {
				notice += fmt.Sprintf(" (and at %s)", units.Plural(n.Repeats, "later place", "later places"))
			}
			c.notices = append(c.notices, notice)
		}
	}
	tell("", c.summary.Notes)
	if c.summary.Skipped > 0 {
		c.notices = append(c.notices, fmt.Sprintf("skipped %s of %s", units.Plural(c.summary.Skipped, "bad row", "bad rows"), name))
	}
	tell("skipped: ", c.summary.Faults)
	for _, f := range list.files {
		c.files = append(c.files, f.name)
	}
}

// Name is that of its source.
func (c *Corpus) Name() string { return c.name }

// Files are the names of the files that were read, and of those that were read for evaluation.
func (c *Corpus) Files() (own, evaluation []string) {
	if c.evaluation != nil {
		evaluation = c.evaluation.files
	}
	return c.files, evaluation
}

// Tokens counts all tokens, whether or not they count in the loss.
func (c *Corpus) Tokens() int64 { return c.summary.Tokens }

// Examples counts the prompts and chats. It is 0 for documents.
func (c *Corpus) Examples() int64 { return c.summary.Examples }

// LongestExample is the least [Plan.Seq] at which no example is split, in training or in evaluation. It is 0 for documents.
func (c *Corpus) LongestExample() int {
	if c.evaluation != nil && c.Examples() > 0 {
		return max(c.longestOwn(), c.evaluation.longestOwn())
	}
	return c.longestOwn()
}

func (c *Corpus) longestOwn() int { return int(max(0, c.summary.Longest-1)) }

// Fingerprint is the same for corpora with the same tokens, however their files were named or saved.
func (c *Corpus) Fingerprint() string { return c.summary.Fingerprint }

// EvaluationFingerprint is that of the data that was read for evaluation, or empty.
func (c *Corpus) EvaluationFingerprint() string {
	if c.evaluation == nil {
		return ""
	}
	return c.evaluation.Fingerprint()
}

// Source is the same for corpora that were made from the same bytes and columns.
func (c *Corpus) Source() string { return c.source }

// Stops are the tokens that end the answers of its chats. A model that learns them must stop at them.
func (c *Corpus) Stops() []int64 { return c.summary.Stops }

// Notices are lines for the user, about what was left out or assumed. [Batches.Notices] includes them.
func (c *Corpus) Notices() []string { return c.notices }

// Close unmaps the file. Batches that were dealt stay valid.
func (c *Corpus) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.view == nil {
		return nil
	}
	c.view = nil
	err := errors.Join(c.unmap(), c.file.Close())
	if c.evaluation != nil {
		err = errors.Join(err, c.evaluation.Close())
	}
	if c.removeOnClose != "" {
		err = errors.Join(err, os.Remove(c.removeOnClose))
	}
	return err
}

func (c *Corpus) readAt(p []byte, offset int64) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	err := os.ErrClosed
	if c.view != nil {
		_, err = c.view.ReadAt(p, offset)
	}
	if err != nil {
		return fmt.Errorf("reading the tokens of %s: %w", c.name, err)
	}
	return nil
}

// read returns the tokens from start up to end. One that does not count is the complement of its id.
func (c *Corpus) read(start, end int64) ([]int64, error) {
	width := int64(c.summary.Width)
	packed := make([]byte, (end-start)*width)
	if err := c.readAt(packed, int64(len(magic))+start*width); err != nil {
		return nil, err
	}
	return unpack(packed, c.summary.Width), nil
}

// example returns where an example's tokens lie.
func (c *Corpus) example(i int64) (start, end int64, err error) {
	var bounds [2 * indexBytes]byte
	if err := c.readAt(bounds[:], c.summary.indexOffset()+(i-1)*indexBytes); err != nil {
		return 0, 0, err
	}
	if i > 0 {
		start = int64(binary.LittleEndian.Uint64(bounds[:]))
	}
	end = int64(binary.LittleEndian.Uint64(bounds[indexBytes:]))
	if start < 0 || end <= start || end > c.summary.Tokens {
		return 0, 0, errDamaged
	}
	return start, end, nil
}
