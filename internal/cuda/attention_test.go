package cuda

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/cudnn"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/half"
	"github.com/slate/slate/internal/layout"
)

func TestAttentionKeepsTheContract(t *testing.T) { devicetest.Attention(t, firstGPU(t)) }

func TestAttentionOverLongCachesAndWideHeads(t *testing.T) {
	d := firstGPU(t)
	for _, h := range []devicetest.Heads{
		{DType: dtype.BFloat16, B: 2, H: 4, G: 2, L: 1, S: 1500, D: 64, E: 64, Causal: true},
		{DType: dtype.Float32, B: 1, H: 2, G: 1, L: 4, S: 1025, D: 20, E: 200, Causal: true, Gap: 1},
		{DType: dtype.Float32, B: 1, H: 2, G: 1, L: 130, S: 200, D: 300, E: 260, Causal: true},
	} {
		t.Run(h.String(), func(t *testing.T) { h.Check(t, d) })
	}
}

func attentionOf(batch, heads, queries, keys int) *device.Attention {
	var a device.Attention
	a.Q.Layout, a.K.Layout = layout.RowMajor(batch, heads, queries, 64), layout.RowMajor(batch, 1, keys, 64)
	a.LogSumExp.Layout = layout.RowMajor(batch, heads, queries)
	return &a
}

func TestOnlyLengthsThatRecurOrAreLargeGetAPlan(t *testing.T) {
	for _, c := range []struct {
		batch, heads, queries, keys int
		want                        bool
	}{
		{16, 9, 1024, 1024, true}, {16, 9, 1023, 1023, true}, {1, 9, 1024, 1024, true},
		{1, 9, 1023, 1023, false}, {2, 4, 128, 128, false}, {64, 32, 1, 1 << 16, false},
	} {
		if new(plannedLengths).admit(attentionOf(c.batch, c.heads, c.queries, c.keys)) != c.want {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}

func TestCUDNNKeepsWhatItRunsFaster(t *testing.T) {
	hopper, ampere := driver.Card{Major: 9, Multiprocessors: 132}, driver.Card{Major: 8, Multiprocessors: 108}
	for _, c := range []struct {
		card        driver.Card
		batch, keys int
		want        [2]bool // forward and backward
	}{
		{hopper, 48, 1024, [2]bool{true, true}}, {hopper, 32, 2048, [2]bool{false, true}}, {hopper, 6, 1024, [2]bool{true, false}},
		{hopper, 8, 8192, [2]bool{}}, {ampere, 48, 1024, [2]bool{}},
	} {
		a := attentionOf(c.batch, 3, c.keys, c.keys)
		a.V, a.Causal = a.K, true
		if got := [2]bool{outrunsCUDNN(c.card, a, false), outrunsCUDNN(c.card, a, true)}; got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestNewLengthsSoonStopGettingPlans(t *testing.T) {
	var planned plannedLengths
	for round := range 2 { // the answers must not change
		var got []int
		for length := 1001; length < 1100; length++ {
			extension := attentionOf(16, 9, length, 2*length)
			if extension.Causal = true; planned.admit(extension) || planned.admit(attentionOf(16, 9, length, length)) {
				got = append(got, length)
			}
		}
		if want := []int{1001, 1002, 1003, 1004, 1024, 1088}; !slices.Equal(got, want) {
			t.Errorf("round %d planned for %v, want %v", round, got, want)
		}
	}
}

// fusedOnly is a device whose attention is cuDNN's at every size, with nothing to fall back on.
type fusedOnly struct {
	*Device
	handle *cudnn.Handle
}

type fusedQueue struct {
	*Queue
	handle *cudnn.Handle
}

func newFusedOnly(t *testing.T) fusedOnly {
	d := firstGPU(t)
	handle, err := cudnn.New(d.ctx)
	if err != nil {
		t.Skip(err)
	}
	return fusedOnly{d, handle}
}

func (d fusedOnly) Open(scratch device.Allocator) (device.Queue, error) {
	return fusedQueue{&Queue{dev: d.Device, scratch: scratch}, d.handle}, nil
}

func (q fusedQueue) Attention(a *device.Attention) error { return q.AttentionBackward(a, nil) }

func (q fusedQueue) AttentionBackward(a *device.Attention, g *device.AttentionGrads) error {
	return q.handle.Attention(a, g, q.scratch)
}

func TestCUDNNAgreesWithTheReference(t *testing.T) {
	for _, h := range []devicetest.Heads{
		{DType: dtype.BFloat16, B: 2, H: 4, G: 2, L: 128, S: 128, D: 32, E: 32, Causal: true, Interleaved: true},
		{DType: dtype.Float16, B: 1, H: 2, G: 2, L: 256, S: 256, D: 128, E: 128, Causal: true, Gap: 8},
		{DType: dtype.BFloat16, B: 1, H: 3, G: 1, L: 141, S: 141, D: 64, E: 64, Causal: true, Interleaved: true},
		{DType: dtype.BFloat16, B: 2, H: 1, G: 1, L: 70, S: 200, D: 40, E: 72},
		{DType: dtype.BFloat16, B: 1, H: 2, G: 1, L: 64, S: 64, D: 256, E: 256, Causal: true},
		{DType: dtype.BFloat16, B: 2, H: 2, G: 1, L: 70, S: 70, D: 16, E: 16, Shift: 800},
	} {
		t.Run(h.String(), func(t *testing.T) {
			t.Parallel() // most of the time goes to compiling
			h.Check(t, newFusedOnly(t))
		})
	}
}

func TestCUDNNPlansComeBackFromDisk(t *testing.T) {
	t.Setenv(files.CacheVariable, t.TempDir())
	h := devicetest.Heads{DType: dtype.BFloat16, B: 1, H: 4, G: 2, L: 128, S: 128, D: 64, E: 64, Causal: true}
	h.Check(t, newFusedOnly(t))
	h.Check(t, newFusedOnly(t))
}

// modelAttention is laid out as a model leaves it: Q, K and V are slices of one projection,
// and so are their gradients.
type modelAttention struct {
	device.Attention
	grads      device.AttentionGrads
	packedGrad device.View
}

func newModelAttention(t *testing.T, d *Device, batch, heads, groups, length, width int) *modelAttention {
	q, random := queueOn(t, d), rand.New(rand.NewPCG(1, 2))
	uniform := func(heads int) device.View {
		l := layout.RowMajor(batch, length, heads, width).Transpose(1, 2)
		data := make([]byte, 0, 2*l.Len())
		for range l.Len() {
			data = binary.LittleEndian.AppendUint16(data, half.ToBFloat16(4*random.Float32()-2))
		}
		v := device.View{Base: bufferOn(t, d, len(data)), DType: dtype.BFloat16, Layout: l}
		succeed(t, q.Upload(v.Base, data))
		return v
	}
	split := func(packed device.View) (q, k, v device.View) {
		q, k, v = packed, packed, packed
		q.Layout = packed.Slice(1, 0, heads, 1)
		k.Layout = packed.Slice(1, heads, heads+groups, 1)
		v.Layout = packed.Slice(1, heads+groups, heads+2*groups, 1)
		return q, k, v
	}
	m := &modelAttention{packedGrad: uniform(heads + 2*groups)}
	m.Q, m.K, m.V = split(uniform(heads + 2*groups))
	m.grads.Q, m.grads.K, m.grads.V = split(m.packedGrad)
	m.Out, m.grads.Out = uniform(heads), uniform(heads)
	m.LogSumExp = device.View{Base: bufferOn(t, d, 4*batch*heads*length), DType: dtype.Float32, Layout: layout.RowMajor(batch, heads, length)}
	m.Scale, m.Causal = 1/math.Sqrt(float64(width)), true
	return m
}

// results poisons Out and the gradients, runs both passes, and returns what they wrote.
func (m *modelAttention) results(t *testing.T, d *Device, passes func() error) (results [2][]float64) {
	views := [...]*device.View{&m.Out, &m.packedGrad}
	for _, v := range views {
		succeed(t, d.ctx.Fill(v.Base, 0xff, 2*v.Len()))
	}
	succeed(t, passes())
	for i, v := range views {
		data := make([]byte, 2*v.Len())
		succeed(t, queueOn(t, d).Download(data, v.Base))
		results[i] = make([]float64, v.Len())
		for j := range results[i] {
			results[i][j] = float64(half.FromBFloat16(binary.LittleEndian.Uint16(data[2*j:])))
		}
	}
	return results
}

func TestCUDNNAgreesWithOurKernelsAtAModelsSize(t *testing.T) {
	for _, s := range [][5]int{{16, 9, 3, 1024, 64}, {4, 32, 8, 2048, 64}, {3, 9, 3, 1000, 64}} {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			d := newFusedOnly(t)
			m := newModelAttention(t, d.Device, s[0], s[1], s[2], s[3], s[4])
			got := m.results(t, d.Device, func() error {
				succeed(t, d.handle.Attention(&m.Attention, nil, d))
				return d.handle.Attention(&m.Attention, &m.grads, d)
			})
			want := m.results(t, d.Device, func() error {
				succeed(t, d.flash.Forward(&m.Attention, d))
				return d.flash.Backward(&m.Attention, &m.grads, d)
			})
			compareResults(t, got, want)
		})
	}
}

func compareResults(t *testing.T, got, want [2][]float64) {
	t.Helper()
	for i, name := range []string{"Out", "the gradient"} {
		var difference, norm float64
		for j, w := range want[i] {
			difference, norm = difference+(got[i][j]-w)*(got[i][j]-w), norm+w*w
		}
		if relative := math.Sqrt(difference / norm); !(relative < 0x1p-7) {
			t.Errorf("%s differs by %.2g of its norm", name, relative)
		}
	}
}

func TestWithoutCUDNNAttentionWarnsOnceAndAgrees(t *testing.T) {
	d := firstGPU(t)
	m := newModelAttention(t, d, 2, 4, 2, 1024, 64)
	on := func(d *Device) [2][]float64 {
		q := queueOn(t, d)
		return m.results(t, d, func() error {
			return errors.Join(q.Attention(&m.Attention), q.AttentionBackward(&m.Attention, &m.grads))
		})
	}
	want := on(d)

	t.Setenv(CUDNNVariable, "0")
	log, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	succeed(t, err)
	defer func(stderr *os.File) { os.Stderr = stderr }(os.Stderr)
	os.Stderr = log
	compareResults(t, on(restarted(d)), want)
	succeed(t, log.Close())
	if text, _ := os.ReadFile(log.Name()); string(text) != "slate: attention will be slower, because cuDNN is turned off: unset SLATE_CUDNN\n" {
		t.Errorf("the warnings were %q", text)
	}
}
