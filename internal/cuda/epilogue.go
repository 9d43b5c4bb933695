package cuda

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/slate/slate/internal/cuda/codegen"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/ir"
)

// noWorkspace is the allocator of a product that was held.
type noWorkspace struct{}

func (noWorkspace) Alloc(bytes int) (device.Ptr, error) {
	return 0, &device.MemoryError{Requested: int64(bytes)}
}

func (noWorkspace) Free(device.Ptr, int) {}

// Hold implements device.Fuser.
func (q *Queue) Hold(m *device.MatMul) (held bool, err error) {
	if !q.dev.mayFuse(m) {
		return false, q.MatMul(m)
	}
	q.held = *m
	return true, nil
}

// mayFuse refuses a product that takes a workspace. That either splits its sums, and so has other bits than an
// epilogue's product, or counts its tiles to share the card with a collective, which an epilogue's product cannot.
func (d *Device) mayFuse(m *device.MatMul) bool {
	const leastElements = 1 << 22 // about a tile for each multiprocessor
	if d.ctx.Capability() != 90 || m.C.Len() < leastElements || !codegen.TakesEpilogue(m) {
		return false
	}
	blas, err := d.blas()
	return err == nil && blas.RunsWithoutWorkspace(m)
}

// Finish implements device.Fuser.
func (q *Queue) Finish(l *device.Launch) (fused bool, err error) {
	if l != nil {
		if fused, err = q.dev.fuse(&q.held, l); fused {
			return true, nil
		}
	}
	blas, _ := q.dev.blas() // as mayFuse had it
	return false, errors.Join(err, blas.MatMul(&q.held, noWorkspace{}))
}

// fuse queues m with l as its epilogue, or reports that it has done neither.
func (d *Device) fuse(m *device.MatMul, l *device.Launch) (done bool, err error) {
	e, ok := codegen.MatchEpilogue(m, l)
	if !ok || !e.Gains(m, l, d.ctx.Multiprocessors) {
		return false, nil
	}
	f := d.fusedKernelOf(l.Program, &e)
	if !f.ready.Load() {
		return false, nil
	}
	if err := d.runFused(f, &e, m, l); err != nil {
		return false, fmt.Errorf("kernel %q, as the epilogue of a product: %w", l.Program.Name, err)
	}
	return true, nil
}

func (d *Device) runFused(f *fusedKernel, e *codegen.Epilogue, m *device.MatMul, l *device.Launch) error {
	k, err := f.load()
	if err != nil {
		return err
	}
	words := make([]uint64, 0, 2*usualWords)
	for _, factor := range e.Boxes(m) {
		described, err := d.ctx.MapMatrix(factor.First, factor.Sizes, factor.Box, factor.Pitch)
		if err != nil {
			return err
		}
		words = append(words, described[:]...)
	}
	uses := []replay.Use{replay.UseOf(&m.A, false), replay.UseOf(&m.B, false), replay.UseOf(&m.Bias, false), replay.UseOf(&m.C, true)}
	for i := range l.Args {
		uses = append(uses, replay.UseOf(&l.Args[i], l.Program.Tensors[i].Written()))
	}
	shape := driver.Shape{Block: [3]int{k.Threads}, Shared: k.Shared, Awaits: true}
	shape.Grid[0] = codegen.ProductBlocks(m, d.ctx.Multiprocessors)
	return d.ctx.Launch(k.function, shape, k.AppendProduct(words, m, l), uses...)
}

// fusedKernel is a product with an epilogue, on one device. It takes as long to compile as it saves
// in thousands of runs, so nothing waits for that: until it is ready, the two run apart.
type fusedKernel struct {
	ready atomic.Bool
	load  func() (*kernel, error)
}

// fusedKernels holds those whose epilogue is one program.
type fusedKernels struct {
	mu    sync.Mutex
	known map[fusedBuild]*fusedKernel
}

type fusedBuild struct {
	dev      *Device
	epilogue codegen.Epilogue
}

func (d *Device) fusedKernelOf(p *ir.Program, e *codegen.Epilogue) *fusedKernel {
	ks, key := ir.Cached(&p.Compiled, func() *fusedKernels { return &fusedKernels{known: map[fusedBuild]*fusedKernel{}} }), fusedBuild{d, *e}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if ks.known[key] == nil {
		epilogue := *e
		f := &fusedKernel{load: sync.OnceValues(func() (*kernel, error) { return d.loadKernel(codegen.GenerateProduct(p, epilogue)) })}
		ks.known[key] = f
		d.compiling.Go(func() {
			_, err := f.load()
			if f.ready.Store(err == nil); err != nil {
				fmt.Fprintf(os.Stderr, "slate: kernel %q will be slower, because it cannot follow its product as an epilogue: %v\n", p.Name, err)
			}
		})
	}
	return ks.known[key]
}

// AwaitEpilogues returns when those that have been met so far are ready. No work may be queued meanwhile.
func (d *Device) AwaitEpilogues() { d.compiling.Wait() }
