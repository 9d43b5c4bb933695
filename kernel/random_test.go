package kernel_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// Each device's arithmetic is tested against the interpreter in internal/ir/irtest. These random
// launches are about the gate: their arguments are views that overlap in a few buffers, and their
// values are small whole numbers, which every dtype holds exactly.

type draw struct {
	*rand.Rand
	rows, cols int
}

// term is how a kernel reads one source.
type term func(c kernel.Range) kernel.Value

// kernel returns a random kernel of so many destinations, then sources, all [rows, cols].
// It ignores its last tensor.
func (d draw) kernel(destinations, sources int, atomics bool) *kernel.Kernel {
	return kernel.New("random", func(k *kernel.Builder) {
		var args []kernel.Tensor
		for i := range destinations + sources + 1 {
			args = append(args, k.Tensor(fmt.Sprint("t", i), "rows", "cols"))
		}
		r := k.Grid("rows")
		for _, y := range args[:destinations] {
			a, b := d.term(k, args[destinations+d.IntN(sources)], r), d.term(k, args[destinations+d.IntN(sources)], r)
			k.Tiles("cols", func(c kernel.Range) {
				v := a(c).Add(b(c).MulScalar(3)).ModScalar(13).CastLike(y)
				switch choice := d.IntN(5); {
				case choice == 0:
					y.Masked(c.Iota().ModScalar(3).NeScalar(0)).Store(v, r, c)
				case choice == 1:
					y.Store(v, r, mirror(k, "cols", c))
				case choice == 2 && atomics:
					y.AtomicAdd(v, k.Int(0), c)
				default:
					y.Store(v, r, c)
				}
			})
		}
	})
}

func mirror(k *kernel.Builder, dim string, i kernel.Range) kernel.Value {
	return k.Size(dim).SubScalar(1).Sub(i.Iota())
}

func (d draw) term(k *kernel.Builder, x kernel.Tensor, r kernel.Range) term {
	load := func(row, col kernel.Index) kernel.Value { return x.Load(row, col).Cast(dtype.Int64) }
	plain := func(c kernel.Range) kernel.Value { return load(r, c) }
	switch d.IntN(8) {
	case 0:
		return func(c kernel.Range) kernel.Value { return load(r, mirror(k, "cols", c)) }
	case 1:
		return func(c kernel.Range) kernel.Value { return load(mirror(k, "rows", r), c) }
	case 2:
		return func(c kernel.Range) kernel.Value { return load(r, plain(c).Mod(k.Size("cols"))) }
	case 3:
		sum := k.Sum("cols", plain)
		return func(kernel.Range) kernel.Value { return sum }
	case 4:
		return func(c kernel.Range) kernel.Value { return plain(c).CumSum() }
	}
	return plain
}

// view returns a way to view a buffer as [rows, cols]: shifted, with gaps or transposed.
func (d draw) view() func(buffer *tensor.Tensor) *tensor.Tensor {
	offset, step, transposed := []int{0, 0, 1, d.cols, d.rows * d.cols}[d.IntN(5)], 1+d.IntN(3)/2, d.IntN(4) == 0
	return func(buffer *tensor.Tensor) *tensor.Tensor {
		flat := buffer.SliceStep(0, offset, offset+step*d.rows*d.cols, step)
		if transposed {
			return flat.View(d.cols, d.rows).T()
		}
		return flat.View(d.rows, d.cols)
	}
}

// argument is a view of one of the buffers.
type argument struct {
	buffer int
	view   func(*tensor.Tensor) *tensor.Tensor
}

type launch struct {
	kernel       *kernel.Kernel
	dtype        dtype.DType
	buffers      [][]float64
	args         []argument
	destinations int
}

func randomLaunch(seed uint64) launch {
	dtypes := []dtype.DType{dtype.Float64, dtype.Float32, dtype.BFloat16, dtype.Float16, dtype.Int64, dtype.Int32, dtype.Uint8, dtype.Bool}
	d := draw{Rand: rand.New(rand.NewPCG(seed, 4))}
	d.rows, d.cols = 1+d.IntN(6), []int{1, 3, 8, 17, 64, 131}[d.IntN(6)]
	l := launch{dtype: dtypes[seed%8], destinations: 1 + d.IntN(2), buffers: make([][]float64, 3)}
	for b := range l.buffers {
		for range 3*d.rows*d.cols + 1 {
			l.buffers[b] = append(l.buffers[b], float64(d.IntN(9)))
		}
	}
	sources := 1 + d.IntN(3)
	l.kernel = d.kernel(l.destinations, sources, l.dtype.Size() >= 4)
	for i := range l.destinations + sources + 1 {
		if i >= l.destinations && d.IntN(3) == 0 {
			l.args = append(l.args, l.args[d.IntN(l.destinations)])
		} else {
			l.args = append(l.args, argument{d.IntN(len(l.buffers)), d.view()})
		}
	}
	return l
}

// run launches the kernel on new buffers, and returns their values and versions.
// With readFirst, it passes a copy of each source.
func (l launch) run(s *tensor.Scope, readFirst bool) (values [][]float64, versions []int, err error) {
	var buffers, args []*tensor.Tensor
	for _, data := range l.buffers {
		buffers = append(buffers, tensor.FromSlice(s, data).To(l.dtype).Clone())
	}
	for i, a := range l.args {
		if args = append(args, a.view(buffers[a.buffer])); readFirst && i >= l.destinations {
			args[i] = args[i].Clone()
		}
	}
	err = s.Do(func() error { tensor.Launch(l.kernel, args...); return nil })
	for _, b := range buffers {
		values, versions = append(values, tensor.ToSlice[float64](b)), append(versions, b.Version())
	}
	return values, versions, err
}

func TestRandomLaunchesReadFirstAndMoveTheVersionsOfWhatTheyStore(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		seeds, staged, refused := uint64(400), 0, 0
		if !d.IsCPU() {
			seeds = 40 // each is compiled
		}
		for seed := range seeds {
			l := randomLaunch(seed)
			var want [][]float64
			var refusal error
			tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) { want, _, refusal = l.run(s, true) }, tensor.Interpret())
			wantVersions := make([]int, len(l.buffers))
			switch {
			case refusal == nil:
				for _, a := range l.args[:l.destinations] {
					wantVersions[a.buffer] = 1
				}
			case errors.Is(refusal, tensor.ErrOverlap) && l.destinations == 2 && l.args[0].buffer == l.args[1].buffer:
				refused++
			default:
				t.Fatalf("seed %d: %v", seed, refusal)
			}
			tensortest.Run(t, d, func(s *tensor.Scope) {
				got, versions, err := l.run(s, false)
				if (err == nil) != (refusal == nil) || !slices.Equal(versions, wantVersions) || !slices.EqualFunc(got, want, slices.Equal) {
					t.Fatalf("seed %d in %s: error %v, versions %v, want %v\n%v\nwant\n%v\n%s", seed, l.dtype, err, versions, wantVersions, got, want, l.kernel)
				}
				staged += int(min(s.Stats().StagedBytes, 1))
			})
		}
		if staged == 0 || staged+refused == int(seeds) {
			t.Errorf("of %d launches, %d staged a source and %d were refused: the cases are too alike", seeds, staged, refused)
		}
	})
}
