package cuda

import (
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/layout"
)

func TestConvolutionKeepsTheContract(t *testing.T) { devicetest.Convolution(t, firstGPU(t), 400) }

// modelFilters are like the layers of real models, and large enough to be tuned and to have their sums split.
func modelFilters(d dtype.DType) (filters []devicetest.Filter) {
	both := func(n int) [2]int { return [2]int{n, n} }
	for _, c := range []struct{ groups, channels, kernels, image, kernel, stride int }{
		{1, 3, 64, 64, 7, 2}, {1, 1, 32, 28, 3, 1}, {1, 3, 48, 66, 16, 16}, {1, 64, 64, 24, 3, 1}, {1, 64, 128, 14, 3, 2}, {1, 64, 128, 14, 1, 2}, {8, 4, 4, 14, 3, 1}, {96, 1, 1, 28, 5, 1},
	} {
		filters = append(filters, devicetest.Filter{
			DType: d, Batch: 4, Groups: c.groups, Channels: c.channels, Kernels: c.kernels, Image: both(c.image), Kernel: both(c.kernel),
			Window: device.Window{Stride: both(c.stride), Dilation: both(1), Padding: both(c.kernel / 2)},
		})
	}
	return filters
}

func TestConvolutionKeepsTheContractWithoutCUDNN(t *testing.T) {
	shared := firstGPU(t)
	_, _ = shared.dnn() // before it is turned off, or later tests would lack it too
	t.Setenv(CUDNNVariable, "0")
	d := restarted(shared)
	devicetest.Convolution(t, d, 120)
	for _, f := range modelFilters(dtype.BFloat16) {
		t.Run(f.String(), func(t *testing.T) { f.Check(t, d) })
	}
}

func TestOnlyThinInputsWithShortKernelsAreFolded(t *testing.T) {
	for _, c := range []struct{ channels, width, want int }{{3, 7, 32}, {8, 7, 8}, {1, 513, 1}} {
		view := func(sizes ...int) device.View {
			return device.View{DType: dtype.BFloat16, Layout: layout.RowMajor(sizes...)}
		}
		folded, _ := fold(&device.Convolution{
			X: view(2, c.channels, 1, 4000), W: view(32, c.channels, 1, c.width), Y: view(2, 32, 1, 4001-c.width),
			Window: device.Window{Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}, Groups: 1, Pass: device.Forward,
		})
		if got := folded.X.Sizes[1]; got != c.want {
			t.Errorf("%d channels under a kernel of %d became %d, not %d", c.channels, c.width, got, c.want)
		}
	}
}

// cudnnConvolutions is a device whose convolutions fail if cuDNN does not take them.
type cudnnConvolutions struct{ *Device }

type cudnnConvolutionQueue struct{ *Queue }

func (d cudnnConvolutions) Open(scratch device.Allocator) (device.Queue, error) {
	return cudnnConvolutionQueue{&Queue{dev: d.Device, scratch: scratch}}, nil
}

func (q cudnnConvolutionQueue) Convolution(c *device.Convolution) error {
	dnn, _ := q.dev.dnn()
	return q.convolveOn(dnn, c)
}

func TestCUDNNTakesTheConvolutionsOfModelsAndRepeatsThem(t *testing.T) {
	t.Setenv(files.CacheVariable, t.TempDir())
	if _, err := firstGPU(t).dnn(); err != nil {
		t.Skip(err)
	}
	for _, element := range []dtype.DType{dtype.BFloat16, dtype.Float32, dtype.BFloat16} { // the last has its engines from disk
		d := cudnnConvolutions{restarted(firstGPU(t))}
		for _, f := range modelFilters(element) {
			t.Run(f.String(), func(t *testing.T) {
				if repeats := f.Check(t, d); !repeats() {
					t.Error("a second run gave other bits")
				}
			})
		}
	}
}
