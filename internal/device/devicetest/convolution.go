package devicetest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

// Filter describes a convolution of seeded random operands.
type Filter struct {
	DType                            dtype.DType
	Batch, Groups, Channels, Kernels int // the last two for each group
	Image, Kernel                    [2]int
	device.Window
	Extra  [2]int // more padding after the image than before it, or less
	Offset int    // unused elements before each operand
}

// Convolution checks every pass of Queue.Convolution on that many random cases.
func Convolution(t *testing.T, d device.Device, cases int) {
	random := rand.New(rand.NewPCG(7, 8))
	pick := func(values ...int) int { return values[random.IntN(len(values))] }
	for i := 0; i < cases; {
		f := Filter{DType: Floats[i%len(Floats)], Batch: pick(1, 2, 3), Groups: pick(1, 1, 2, 3), Offset: pick(0, 0, 3)}
		if f.Channels, f.Kernels = pick(1, 3, 8, 17), pick(1, 2, 8, 19); i%5 == 0 {
			f.Groups, f.Channels, f.Kernels = pick(2, 16, 27, 88), pick(1, 1, 1, 3), pick(1, 1, 1, 2)
		}
		for d := range 2 {
			f.Image[d], f.Kernel[d] = pick(1, 2, 5, 8, 11), pick(1, 2, 3, 3, 4)
			f.Stride[d], f.Dilation[d], f.Padding[d], f.Extra[d] = pick(1, 1, 2, 3), pick(1, 1, 1, 2, 3), pick(0, 1, 1, 4), pick(0, 0, 0, 0, 1, -2)
		}
		if min(f.result(0), f.result(1)) > 0 {
			t.Run(f.String(), func(t *testing.T) { f.Check(t, d) })
			i++
		}
	}
}

func (f Filter) String() string {
	type fields Filter
	return fmt.Sprintf("%+v", fields(f))
}

// result returns a spatial size of Y, which is less than 1 if the kernel does not fit.
func (f Filter) result(d int) int {
	return (f.Image[d] + 2*f.Padding[d] + f.Extra[d] - f.Dilation[d]*(f.Kernel[d]-1) - 1 + f.Stride[d]) / f.Stride[d]
}

// Check computes each pass and compares it with the reference. It returns a
// function that computes them again, and reports whether every bit is the same.
func (f Filter) Check(t *testing.T, d device.Device) (repeats func() bool) {
	x := newFixture(t, d)
	layouts := [3]layout.Layout{
		new(layout.RowMajor(f.Batch, f.Groups*f.Channels, f.Image[0], f.Image[1])).ChannelsLast(),
		layout.RowMajor(f.Groups*f.Kernels, f.Channels, f.Kernel[0], f.Kernel[1]),
		new(layout.RowMajor(f.Batch, f.Groups*f.Kernels, f.result(0), f.result(1))).ChannelsLast(),
	}
	var given, results [3]*array
	for i, l := range layouts {
		l.Offset = f.Offset
		given[i], results[i] = x.array(f.DType, l, x.uniform), x.array(f.DType, l, notANumber)
	}
	run := func(pass int) []byte {
		c := device.Convolution{X: given[0].View, W: given[1].View, Y: given[2].View, Window: f.Window, Groups: f.Groups, Pass: device.ConvolutionPass(pass)}
		*c.Operands()[pass] = results[pass].View
		x.must(x.Upload(results[pass].Base, results[pass].buffer))
		x.must(x.Convolution(&c))
		return x.bytes(results[pass])
	}
	var first [3][]byte
	for pass, want := range f.reference(given[0].values, given[1].values, given[2].values) {
		first[pass] = run(pass)
		terms := layouts[2].Len()*f.Channels*f.Kernel[0]*f.Kernel[1]/len(want) + 1
		summing := 4 * epsilon[sumType(f.DType)] * float64(terms+8)
		x.compare(device.ConvolutionPass(pass).String(), x.download(results[pass]), want, func(i int) float64 {
			return summing + epsilon[f.DType]*(math.Abs(want[i])+1)
		})
	}
	return func() bool {
		return slices.Equal(run(0), first[0]) && slices.Equal(run(1), first[1]) && slices.Equal(run(2), first[2])
	}
}

// reference returns the results of the three passes.
func (f Filter) reference(x, w, y []float64) [3][]float64 {
	dx, dw, dy := make([]float64, len(x)), make([]float64, len(w)), make([]float64, len(y))
	height, width, taps, pixels := f.result(0), f.result(1), f.Kernel[0]*f.Kernel[1], f.Image[0]*f.Image[1]
	for at := range y {
		p, q, k := at/width%height, at%width, at/(height*width)%(f.Groups*f.Kernels)
		group := at / (height * width * f.Kernels) // counted over all the images
		for tap := range taps {
			row := p*f.Stride[0] + tap/f.Kernel[1]*f.Dilation[0] - f.Padding[0]
			column := q*f.Stride[1] + tap%f.Kernel[1]*f.Dilation[1] - f.Padding[1]
			if row < 0 || row >= f.Image[0] || column < 0 || column >= f.Image[1] {
				continue
			}
			for c := range f.Channels {
				i, j := (group*f.Channels+c)*pixels+row*f.Image[1]+column, (k*f.Channels+c)*taps+tap
				dx[i] += y[at] * w[j]
				dw[j] += y[at] * x[i]
				dy[at] += x[i] * w[j]
			}
		}
	}
	return [3][]float64{dx, dw, dy}
}
