// Package devicetest checks a device against the contract in package device.
//
// It reaches memory only through a Queue, so the same tests serve every device.
// Results are compared with plain float64 loops.
package devicetest

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/layout"
)

// Floats lists the float types.
var Floats = []dtype.DType{dtype.Float32, dtype.Float64, dtype.BFloat16, dtype.Float16}

// epsilon is the gap between 1 and the next value of each float type.
var epsilon = map[dtype.DType]float64{
	dtype.Float64: 0x1p-52, dtype.Float32: 0x1p-23, dtype.BFloat16: 0x1p-7, dtype.Float16: 0x1p-10,
}

// sumType returns the type in which products of t are summed.
func sumType(t dtype.DType) dtype.DType { return dtype.Promote(t, dtype.Float32) }

// fixture is a queue and the buffers of one case.
type fixture struct {
	device.Queue
	t       *testing.T
	device  device.Device
	random  *rand.Rand
	scratch countingAllocator
}

type countingAllocator struct {
	device.Allocator
	held, peak int
}

func (c *countingAllocator) Alloc(bytes int) (device.Ptr, error) {
	p, err := c.Allocator.Alloc(bytes)
	if err == nil {
		c.held += bytes
		c.peak = max(c.peak, c.held)
	}
	return p, err
}

func (c *countingAllocator) Free(p device.Ptr, bytes int) {
	c.held -= bytes
	c.Allocator.Free(p, bytes)
}

func newFixture(t *testing.T, d device.Device) *fixture {
	f := &fixture{t: t, device: d, random: rand.New(rand.NewPCG(1, 2)), scratch: countingAllocator{Allocator: d}}
	var err error
	f.Queue, err = d.Open(&f.scratch)
	f.must(err)
	t.Cleanup(f.Close)
	return f
}

// must checks that a call succeeded and gave its workspace back.
func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
	if f.scratch.held != 0 {
		f.t.Fatalf("%d bytes of workspace were not returned", f.scratch.held)
	}
}

// array is a view on the device, with its elements in row-major order on the host.
type array struct {
	device.View
	values []float64
	buffer []byte
}

// filler is in every byte of a buffer that its view does not reach. It makes a NaN of
// each float type, which spoils any result that depends on it.
const filler = 0xff

// array uploads a view whose elements come from value, which is given their row-major index.
func (f *fixture) array(t dtype.DType, l layout.Layout, value func(i int) float64) *array {
	a := &array{View: device.View{DType: t, Layout: l}}
	a.buffer = slices.Repeat([]byte{filler}, max(l.Offset+l.Span(), 1)*t.Size())
	i := 0
	for position := range l.Positions {
		encode(a.buffer[position*t.Size():], t, value(i))
		i++
	}
	a.values = a.decode(a.buffer) // only now, since a stride of 0 gives several elements one place
	base, err := f.device.Alloc(len(a.buffer))
	f.must(err)
	f.t.Cleanup(func() { f.device.Free(base, len(a.buffer)) })
	a.Base = base
	f.must(f.Upload(base, a.buffer))
	return a
}

func (f *fixture) uniform(int) float64 { return 2*f.random.Float64() - 1 }

func notANumber(int) float64 { return math.NaN() }

// bytes returns all that the array's buffer now holds.
func (f *fixture) bytes(a *array) []byte {
	buffer := make([]byte, len(a.buffer))
	f.must(f.Download(buffer, a.Base))
	return buffer
}

// download returns the view's elements, and checks that the gaps between them were left alone.
func (f *fixture) download(a *array) []float64 {
	f.t.Helper()
	buffer, size := f.bytes(a), a.DType.Size()
	values := a.decode(buffer)
	for position := range a.Positions {
		copy(buffer[position*size:][:size], a.buffer[position*size:])
	}
	if !slices.Equal(buffer, a.buffer) {
		f.t.Fatal("memory outside the destination was written")
	}
	return values
}

// compare checks that each element is within its tolerance, or is the same infinity or NaN.
func (f *fixture) compare(name string, got, want []float64, tolerance func(i int) float64) {
	f.t.Helper()
	for i, w := range want {
		g := got[i]
		if g == w || math.IsNaN(g) && math.IsNaN(w) {
			continue
		}
		if math.IsInf(w, 0) || !(math.Abs(g-w) <= tolerance(i)) {
			f.t.Fatalf("element %d of %s is %v, want %v within %.3g", i, name, g, w, tolerance(i))
		}
	}
}

func (a *array) decode(buffer []byte) []float64 {
	values := make([]float64, 0, a.Len())
	for position := range a.Positions {
		values = append(values, decode(buffer[position*a.DType.Size():], a.DType))
	}
	return values
}

var order = binary.LittleEndian

func encode(b []byte, t dtype.DType, x float64) {
	switch t {
	case dtype.Float64:
		order.PutUint64(b, math.Float64bits(x))
	case dtype.Float32:
		order.PutUint32(b, math.Float32bits(float32(x)))
	case dtype.BFloat16:
		order.PutUint16(b, half.ToBFloat16(float32(x)))
	case dtype.Float16:
		order.PutUint16(b, half.ToFloat16(float32(x)))
	case dtype.Int64:
		order.PutUint64(b, uint64(int64(x)))
	case dtype.Int32:
		order.PutUint32(b, uint32(int64(x)))
	case dtype.Uint8:
		b[0] = uint8(int64(x))
	default:
		b[0] = uint8(int64(x) & 1)
	}
}

func decode(b []byte, t dtype.DType) float64 {
	switch t {
	case dtype.Float64:
		return math.Float64frombits(order.Uint64(b))
	case dtype.Float32:
		return float64(math.Float32frombits(order.Uint32(b)))
	case dtype.BFloat16:
		return float64(half.FromBFloat16(order.Uint16(b)))
	case dtype.Float16:
		return float64(half.FromFloat16(order.Uint16(b)))
	case dtype.Int64:
		return float64(int64(order.Uint64(b)))
	case dtype.Int32:
		return float64(int32(order.Uint32(b)))
	default:
		return float64(b[0])
	}
}

// padded returns a row-major layout that starts gap elements into its buffer, with gap more after each row.
func padded(gap int, shape ...int) layout.Layout {
	last := len(shape) - 1
	wide := slices.Clone(shape)
	wide[last] += gap
	l := layout.RowMajor(wide...)
	l.Offset, l.Sizes[last] = gap, shape[last]
	return l
}
