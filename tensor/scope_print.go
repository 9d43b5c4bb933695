package tensor

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/slate/slate/dtype"
)

const (
	printedWhole  = 1000 // the most elements that are printed with none left out
	printedEdge   = 3    // indices shown at each end of a dimension, beyond that
	printedDigits = 5
)

// String returns the dtype, shape, device and values, as the verb %v prints them.
func (t *Tensor) String() string { return fmt.Sprint(t) }

// Format prints floats by the verbs %e, %f and %g, with their width and precision. Any other verb is %.5g.
// Of more than 1,000 elements it prints the ends of each dimension, unless the flag + is given.
//
// It waits for the device. It never fails: for a tensor that cannot be read, it prints why.
func (t *Tensor) Format(f fmt.State, verb rune) {
	if t == nil || t.scope == nil {
		fmt.Fprint(f, "<nil>")
		return
	}
	fmt.Fprintf(f, "%s on %s", t.describe(), t.scope.device)
	if t.st == nil {
		reason, _ := t.scope.unusable(t)
		fmt.Fprintf(f, " (%s)", reason)
		return
	}
	if t.tracked() {
		fmt.Fprint(f, ", tracking a gradient")
	}
	p := printer{shape: t.l.Shape(), elide: t.l.Len() > printedWhole && !f.Flag('+')}
	p.width, _ = f.Width()
	if err := p.read(t, floatFormat(f, verb)); err != nil {
		fmt.Fprintf(f, " (%v)", err)
		return
	}
	fmt.Fprint(f, p.layOut())
}

func floatFormat(f fmt.State, verb rune) func(float64) string {
	precision, given := f.Precision()
	if !given {
		precision = printedDigits
	}
	if !strings.ContainsRune("eEfgG", verb) {
		verb = 'g'
	}
	return func(x float64) string { return strconv.FormatFloat(x, byte(verb), precision, 64) }
}

// printer lays out the elements of a tensor in aligned columns.
type printer struct {
	shape []int
	elide bool
	cells []string // the elements that are shown and not yet written, in row-major order
	width int
	text  strings.Builder
}

func (p *printer) elides(dim int) bool { return p.elide && p.shape[dim] > 2*printedEdge }

// read fetches only the elements that are shown.
func (p *printer) read(t *Tensor, float func(float64) string) (err error) {
	defer catch(&err)
	defer t.scope.begin("Format").end()
	shown := p.edges(t.raw(t.l, detached), 0)
	// A cell is held as a value and a string, and its text in the growing buffers of the printer and of fmt.
	t.scope.mustFitHost(shown.l.Len(), 64+6*max(p.width, len(float(-math.Pi))))
	switch {
	case t.dtype == dtype.Bool:
		p.cells = cellsOf(shown, strconv.FormatBool)
	case t.dtype.IsInt():
		p.cells = cellsOf(shown, func(n int64) string { return strconv.FormatInt(n, 10) })
	default:
		p.cells = cellsOf(shown, float)
	}
	return nil
}

// edges returns what is shown of the dimensions from dim on. It cuts them all before it copies, since t may be a huge broadcast view.
func (p *printer) edges(t *Tensor, dim int) *Tensor {
	switch {
	case dim == len(p.shape):
		return t
	case !p.elides(dim):
		return p.edges(t, dim+1)
	}
	first, last := t.Slice(dim, 0, printedEdge), t.Slice(dim, p.shape[dim]-printedEdge, p.shape[dim])
	return Cat(dim, p.edges(first, dim+1), p.edges(last, dim+1))
}

func cellsOf[T Element](t *Tensor, format func(T) string) (cells []string) {
	for _, value := range ToSlice[T](t) {
		cells = append(cells, format(value))
	}
	return cells
}

func (p *printer) layOut() string {
	switch {
	case len(p.cells) == 0:
		return ": []"
	case len(p.shape) < 2:
		p.text.WriteString(": ")
	default:
		p.text.WriteString(":\n")
		for _, cell := range p.cells {
			p.width = max(p.width, len(cell))
		}
	}
	p.write(0)
	return p.text.String()
}

// write writes the next block of the dimensions from dim on.
func (p *printer) write(dim int) {
	if dim == len(p.shape) {
		fmt.Fprintf(&p.text, "%*s", p.width, p.cells[0])
		p.cells = p.cells[1:]
		return
	}
	separator, count := " ", p.shape[dim]
	if inner := len(p.shape) - 1 - dim; inner > 0 {
		separator = strings.Repeat("\n", inner) + strings.Repeat(" ", dim+1)
	}
	if p.elides(dim) {
		count = 2 * printedEdge
	}
	p.text.WriteString("[")
	for i := range count {
		if i > 0 {
			p.text.WriteString(separator)
		}
		if i == printedEdge && p.elides(dim) {
			p.text.WriteString("..." + separator)
		}
		p.write(dim + 1)
	}
	p.text.WriteString("]")
}
