package data

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/slate/slate/internal/lm/tokenizer"
)

// chunkBytes is the text in one job. A few jobs for each core are all that is in memory at once.
const chunkBytes = 256 << 10

// job is a run of rows on its way from the reader, through any worker, to the writer.
type job struct {
	rows []row
	size int
	read int64 // bytes of the source read so far

	done   chan struct{} // closed once the fields below are set
	packed []byte
	ends   []int // of each row, in tokens
	err    error
}

// builder tokenizes a listing into a token file.
type builder struct {
	name    string
	files   []file
	total   int64 // bytes in the files
	tok     *tokenizer.Tokenizer
	options Options

	// The reading goroutine owns these.
	notes []note
	read  int64
}

func (b *builder) build(ctx context.Context, out *tokenWriter) error {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()

	workers := runtime.GOMAXPROCS(0)
	waiting := make(chan *job, 2*workers)
	ordered := make(chan *job, 2*workers)
	var readErr error
	running.Go(func() {
		defer close(ordered)
		defer close(waiting)
		readErr = b.readAll(ctx, func(j *job) error {
			select {
			case ordered <- j:
				waiting <- j
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
	enc := newEncoder(b.tok)
	for range workers {
		running.Go(func() { b.work(ctx, enc, out.Width, waiting) })
	}

	for j := range ordered {
		<-j.done
		if err := b.write(out, j); err != nil {
			return err
		}
	}
	if readErr != nil {
		return readErr
	}
	if out.Tokens == 0 {
		return fmt.Errorf("%s is empty: give data that has some text in it", b.name)
	}
	out.Notes = b.notes
	return out.finish()
}

func (b *builder) readAll(ctx context.Context, send func(*job) error) error {
	b.notes, b.read = nil, 0
	next := &job{}
	flush := func() error {
		j := next
		j.read, j.done, next = b.read, make(chan struct{}), &job{}
		return send(j)
	}
	for i, f := range b.files {
		reader := fileReader{tok: b.tok, column: b.options.Column, chunkBytes: chunkBytes}
		reader.note = func(line int64, text string) { b.addNote(note{place: place{i, line}, Text: text}) }
		reader.emit = func(r row) error {
			r.File = i
			next.rows = append(next.rows, r)
			if next.size += r.size + 64; next.size < chunkBytes {
				return nil
			}
			return flush()
		}
		if err := b.readFile(ctx, f, &reader); err != nil {
			// The rows before the fault go on, so that the first fault in the file is the one reported.
			if flush() != nil || ctx.Err() != nil {
				return ctx.Err()
			}
			return inFile(f.name, 0, err)
		}
	}
	return flush()
}

// addNote counts a notice that repeats another, and keeps only so many.
func (b *builder) addNote(n note) {
	if len(b.notes) >= maxNotes {
		n.Text = "more notices, from here on, are not shown"
	}
	if i := slices.IndexFunc(b.notes, func(kept note) bool { return kept.Text == n.Text }); i >= 0 {
		b.notes[i].Repeats++
	} else {
		b.notes = append(b.notes, n)
	}
}

func (b *builder) readFile(ctx context.Context, f file, reader *fileReader) error {
	raw, err := f.open()
	if err != nil {
		return err
	}
	defer func() { _ = raw.Close() }()
	hash := sha256.New()
	text, err := decodeFile(io.TeeReader(&meter{ctx, raw, &b.read}, hash))
	if err != nil {
		return err
	}
	if err := reader.read(f.name, text); err != nil {
		return err
	}
	if [32]byte(hash.Sum(nil)) != f.hash {
		return errors.New("it changed while it was read: try again once it is complete")
	}
	return nil
}

// meter counts the bytes read, and stops when its context ends.
type meter struct {
	ctx   context.Context
	in    io.Reader
	count *int64
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.in.Read(p)
	*m.count += int64(n)
	return n, err
}

func (b *builder) work(ctx context.Context, enc *encoder, width int, jobs <-chan *job) {
	var ids []int64
	for j := range jobs {
		ids = ids[:0]
		for _, r := range j.rows {
			if j.err = ctx.Err(); j.err != nil {
				break
			}
			var err error
			if ids, err = enc.encode(ids, r); err != nil {
				j.err = inFile(b.files[r.File].name, r.Line, err)
				break
			}
			j.ends = append(j.ends, len(ids))
		}
		j.packed = pack(ids, width)
		close(j.done)
	}
}

func (b *builder) write(out *tokenWriter, j *job) error {
	if j.err != nil {
		return j.err
	}
	start := 0
	for i, r := range j.rows {
		example := r.kind != documentRow
		if out.Tokens > 0 && example != (out.Examples > 0) {
			return inFile(b.files[r.File].name, r.Line,
				errors.New("the data mixes plain texts with prompts or chats: train on one kind, or pick a column with --column"))
		}
		out.add(j.packed[start*out.Width:j.ends[i]*out.Width], example, r.place)
		start = j.ends[i]
	}
	if b.options.Progress != nil {
		b.options.Progress(j.read, b.total)
	}
	return out.err
}
