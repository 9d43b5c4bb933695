package conv_test

import (
	"runtime"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cpu"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/device/devicetest"
	"github.com/slate/slate/internal/testenv"
)

func TestContractAtEveryLevel(t *testing.T) {
	cases := 10
	if testenv.Thorough() {
		cases = 300
	}
	for level := range isa.Each {
		t.Run(level.String(), func(t *testing.T) { devicetest.Convolution(t, testenv.Must(cpu.Get()), cases) })
		for padding := 0; padding < 4 && testenv.Thorough(); padding++ {
			winograd := devicetest.Filter{
				DType: devicetest.Floats[padding%2], Batch: 2, Groups: 1, Channels: 32, Kernels: 80, Image: [2]int{15 + padding, 24 - padding/2}, Kernel: [2]int{3, 3},
				Window: device.Window{Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}, Padding: [2]int{padding, 1}},
			}
			t.Run(level.String()+winograd.String(), func(t *testing.T) { winograd.Check(t, testenv.Must(cpu.Get())) })
		}
	}
}

// Each case crosses some of the limits by which work is cut.
func TestLargeCasesAreRightAndTheSameOnAnyNumberOfThreads(t *testing.T) {
	if testing.Short() {
		t.Skip("the reference is slow")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for name, c := range map[string]struct{ batch, groups, channels, kernels, image, kernel, stride int }{
		"many positions":          {3, 1, 3, 20, 47, 5, 2},
		"blocks of channels":      {2, 1, 100, 330, 5, 3, 1},
		"strided blocks":          {1, 2, 70, 170, 9, 3, 2},
		"positions without a tap": {2, 1, 24, 24, 60, 1, 2},
		"shared patches":          {3, 1, 208, 96, 13, 3, 1},
		"narrow groups":           {2, 24, 8, 4, 17, 3, 1},
		"depthwise":               {3, 120, 1, 1, 23, 3, 1},
		"strided depthwise":       {2, 200, 1, 1, 30, 5, 2},
	} {
		both := func(n int) [2]int { return [2]int{n, n} }
		f := devicetest.Filter{
			DType: dtype.Float32, Batch: c.batch, Groups: c.groups, Channels: c.channels, Kernels: c.kernels, Image: both(c.image), Kernel: both(c.kernel),
			Window: device.Window{Stride: both(c.stride), Dilation: both(1), Padding: both(c.kernel / 2)},
		}
		t.Run(name, func(t *testing.T) {
			runtime.GOMAXPROCS(1)
			repeats := f.Check(t, testenv.Must(cpu.Get()))
			for _, threads := range []int{2, 3, 16} {
				if runtime.GOMAXPROCS(threads); !repeats() {
					t.Errorf("%d threads changed the result", threads)
				}
			}
		})
	}
}
