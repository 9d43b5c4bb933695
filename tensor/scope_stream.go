package tensor

import (
	"fmt"
	"io"

	"github.com/slate/slate/dtype"
)

// streamBytes is the most that WriteTo and ReadFull hold on the host at once.
const streamBytes = 4 << 20

// WriteTo writes the elements to w in row-major order, little-endian, with no header.
// It needs little memory, however large the tensor is.
func (t *Tensor) WriteTo(w io.Writer) (n int64, err error) {
	defer catch(&err)
	refuseNil("WriteTo", "the writer", w == nil)
	c := begin("WriteTo", t)
	defer c.end()
	err = c.inPieces(t, func(piece *Tensor, data []byte) (err error) {
		c.must(c.mem.Download(data, c.packedAs(piece, t.dtype).view()))
		c.callback(func() {
			var written int
			written, err = w.Write(data)
			n += int64(written)
		})
		return err
	})
	return n, err
}

// ReadFull fills the tensor from r, which holds what [Tensor.WriteTo] writes, and reads no further.
// It follows the rules of [Borrow]. After an error, part of the tensor may have been written.
func (t *Tensor) ReadFull(r io.Reader) (err error) {
	defer catch(&err)
	refuseNil("ReadFull", "the reader", r == nil)
	c := begin("ReadFull", t)
	defer c.end()
	c.mustBeUntracked(t)
	c.mustBeWritable(t)
	return c.inPieces(t, func(piece *Tensor, data []byte) (err error) {
		c.callback(func() { _, err = io.ReadFull(r, data) })
		if err != nil {
			return fmt.Errorf("reading %s: %w", t.describe(), err)
		}
		for i := 0; t.dtype == dtype.Bool && i < len(data); i++ {
			data[i] = min(data[i], 1)
		}
		if piece.l.Contiguous() {
			c.must(c.mem.Upload(piece.view(), data))
			return nil
		}
		packed := c.emptyLike(piece, t.dtype)
		c.must(c.mem.Upload(packed.view(), data))
		piece.assign(packed)
		return nil
	})
}

// inPieces visits views that make up t, in row-major order, each with a buffer of its size.
func (s *Scope) inPieces(t *Tensor, visit func(piece *Tensor, data []byte) error) error {
	buffer := make([]byte, min(t.bytes(), streamBytes))
	var split func(part *Tensor) error
	split = func(part *Tensor) error {
		defer part.discard()
		defer s.unwind(s.push())
		if part.bytes() <= streamBytes {
			return visit(part, buffer[:part.bytes()])
		}
		rows := part.l.Sizes[0]
		if rows == 1 {
			return split(part.at(part.l.Select(0, 0)))
		}
		step := max(1, int(streamBytes/(part.bytes()/int64(rows))))
		for row := 0; row < rows; row += step {
			if err := split(part.at(part.l.Slice(0, row, min(row+step, rows), 1))); err != nil {
				return err
			}
		}
		return nil
	}
	return split(t.raw(t.l, writable))
}
