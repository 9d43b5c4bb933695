// Package cpu is the device that computes on the host's own cores.
//
// Its work is done by the time that a call returns, and no result depends on the number of threads.
package cpu

import (
	"sync"
	"time"
	"unsafe"

	"github.com/slate/slate/internal/cpu/attention"
	"github.com/slate/slate/internal/cpu/conv"
	"github.com/slate/slate/internal/cpu/gemm"
	"github.com/slate/slate/internal/cpu/isa"
	"github.com/slate/slate/internal/cpu/parallel"
	"github.com/slate/slate/internal/cpu/pool"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

var shared = sync.OnceValue(func() *host { return &host{pool.New()} })

// Get returns the CPU device. It fails only if SLATE_CPU has a bad value.
func Get() (device.Device, error) {
	if err := isa.Err(); err != nil {
		return nil, err
	}
	return shared(), nil
}

// Usage reports the memory of the host.
func Usage() device.Usage { return shared().Usage() }

type host struct{ *pool.Pool }

func (*host) Name() string { return "cpu" }

func (*host) OnHost() bool { return true }

func (*host) HasBFloat16() bool { return isa.CurrentSet().Multiplier != isa.Widening }

func (*host) Open(scratch device.Allocator) (device.Queue, error) { return &queue{scratch}, nil }

// queue holds no work, since each call does its own before it returns.
type queue struct{ scratch device.Allocator }

func (q *queue) MatMul(m *device.MatMul) error { return gemm.Run(m, q.scratch) }

func (q *queue) Convolution(c *device.Convolution) error { return conv.Run(c, q.scratch) }

func (q *queue) MatMulCodes(m *device.CodeMatMul) error { return gemm.RunCodes(m, q.scratch) }

func (q *queue) Attention(a *device.Attention) error { return attention.Forward(a, q.scratch) }

func (q *queue) AttentionBackward(a *device.Attention, g *device.AttentionGrads) error {
	return attention.Backward(a, g, q.scratch)
}

func (*queue) Upload(dst device.Ptr, src []byte) error {
	transfer(elements[byte](dst, len(src)), src)
	return nil
}

func (*queue) Download(dst []byte, src device.Ptr) error {
	transfer(dst, elements[byte](src, len(dst)))
	return nil
}

// offloaded is for the tests that let the CPU stand for a card.
type offloaded []byte

func (offloaded) Await() {}

func (offloaded) Free() {}

func (*queue) Offload(src device.Ptr, bytes int) (device.Offloaded, error) {
	return append(offloaded{}, elements[byte](src, bytes)...), nil
}

func (q *queue) Reload(dst device.Ptr, from device.Offloaded) error {
	return q.Upload(dst, from.(offloaded))
}

func (*queue) Sync() error { return nil }

func (*queue) Time(work func()) func() time.Duration {
	start := time.Now()
	work()
	elapsed := time.Since(start)
	return func() time.Duration { return elapsed }
}

func (*queue) Close() {}

func elements[T any](p device.Ptr, n int) []T { return unsafe.Slice((*T)(p.Host()), n) }

// transfer copies src to dst, on all cores if it is large: fresh pages cost more to fault in than to fill.
func transfer(dst, src []byte) {
	const piece = 2 << 20
	if len(src) <= piece {
		copy(dst, src)
		return
	}
	pieces := layout.CeilDiv(len(src), piece)
	parallel.For(parallel.Workers(pieces), pieces, func(_, i int) {
		copy(dst[i*piece:], src[i*piece:min((i+1)*piece, len(src))])
	})
}
