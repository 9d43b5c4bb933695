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
	"time"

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
	ends   []int // of each text or example, in tokens
	counts []int // of the ends up to each row's last
	err    error
}

// builder tokenizes a listing into a token file.
type builder struct {
	name    string
	files   []file
	total   int64 // bytes in the files
	tok     *tokenizer.Tokenizer
	options Options
	began   time.Time // what was used since is not evicted

	read      int64 // the reading goroutine owns it
	fileNotes notes // and these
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
	if why := slices.Concat(out.Faults, out.Notes); out.Tokens == 0 && len(why) > 0 {
		return inFile(b.files[why[0].File].name, why[0].Line, fmt.Errorf("%s, and no row is left to learn: give other data", why[0].Text))
	}
	if out.Tokens == 0 {
		return fmt.Errorf("%s is empty: give data that has some text in it", b.name)
	}
	if out.chats {
		template, _ := enc.template() // it has laid them out
		out.Stops = template.Stops()
	}
	out.Notes = append(b.fileNotes, out.Notes...)
	return out.finish()
}

func (b *builder) readAll(ctx context.Context, send func(*job) error) error {
	b.fileNotes, b.read = nil, 0
	next := &job{}
	flush := func() error {
		j := next
		j.read, j.done, next = b.read, make(chan struct{}), &job{}
		return send(j)
	}
	for i, f := range b.files {
		reader := fileReader{tok: b.tok, Options: b.options, chunkBytes: chunkBytes}
		reader.note = func(line int64, text string) { b.fileNotes.add(note{place: place{i, line}, Text: text}) }
		reader.emit = func(r row) error {
			if err := ctx.Err(); err != nil {
				return err
			}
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

func (b *builder) readFile(ctx context.Context, f file, reader *fileReader) error {
	raw, err := f.open()
	if err != nil {
		return err
	}
	defer func() { _ = raw.Close() }()
	defer reader.noteBlank()
	hash, before := sha256.New(), b.read
	if at, ok := raw.(io.ReaderAt); ok && isParquet(raw) {
		if err = reader.readParquet(at, f.size, func(share float64) { b.read = before + int64(share*float64(f.size)) }); err == nil {
			_, err = io.Copy(hash, raw)
		}
	} else {
		err = reader.read(f.name, io.TeeReader(&meter{ctx, raw, &b.read}, hash))
	}
	if err != nil {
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
	var out encoded
	for j := range jobs {
		out = encoded{ids: out.ids[:0]}
		for i := range j.rows {
			if j.err = ctx.Err(); j.err != nil {
				break
			}
			r := &j.rows[i]
			before := out
			err := enc.encode(&out, r)
			if err != nil && r.isOwnFault(err) {
				out = before
				err = r.refuse(err, b.options.SkipBadRows)
			}
			if err != nil {
				j.err = inFile(b.files[r.File].name, r.Line, err)
				break
			}
			j.counts = append(j.counts, len(out.ends))
		}
		j.packed, j.ends = pack(out.ids, width), out.ends
		close(j.done)
	}
}

func (b *builder) write(out *tokenWriter, j *job) error {
	if j.err != nil {
		return j.err
	}
	start, done := 0, 0
	for i, r := range j.rows {
		if r.fault != "" {
			out.Skipped++
			out.Faults.add(note{place: r.place, Text: r.fault})
		}
		for _, text := range r.notes {
			out.Notes.add(note{place: r.place, Text: text})
		}
		out.Revised, out.chats = out.Revised || r.revised, out.chats || r.kind == chatRow
		example := r.kind != documentRow
		for _, end := range j.ends[done:j.counts[i]] {
			if out.Tokens > 0 && example != (out.Examples > 0) {
				return inFile(b.files[r.File].name, r.Line,
					errors.New("the data mixes plain texts with prompts or chats: train on one kind, or pick a column with --column"))
			}
			out.add(j.packed[start*out.Width:end*out.Width], example, r.place)
			start = end
		}
		done = j.counts[i]
	}
	if b.options.Progress != nil {
		b.options.Progress(j.read, b.total)
	}
	return out.err
}
