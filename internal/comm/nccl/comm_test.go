package nccl

import (
	"bytes"
	"testing"
	"time"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/dynlib"
)

const length = 4096

// rig is a group of one, in which AllGather copies src to dst.
type rig struct {
	*testing.T
	comm     *Comm
	queue    device.Queue
	dst, src device.Ptr
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func newRig(t *testing.T) *rig {
	gpu, err := cuda.Open(0)
	if err != nil {
		t.Skipf("no GPU: %v", err)
	}
	version, err := Load()
	if err != nil {
		t.Skip(err)
	}
	t.Log("NCCL", version)
	r := &rig{T: t}
	id, err := NewID()
	r.must(err)
	r.comm, err = Join(gpu.(*cuda.Device).Context(), id, 0, 1)
	r.must(err)
	r.queue, err = gpu.Open(gpu)
	r.must(err)
	r.dst, err = gpu.Alloc(2 * length)
	r.must(err)
	r.src = r.dst + length
	t.Cleanup(func() {
		r.must(r.queue.Sync())
		r.must(r.comm.Close())
		gpu.Free(r.dst, 2*length)
	})
	// The first use of anything may load code, which waits for the whole GPU and would hide a race.
	r.fill(r.src, 0)
	r.finish(r.start())
	r.expect("at the start", r.dst, 0)
	return r
}

func (r *rig) fill(p device.Ptr, value byte) {
	r.must(r.queue.Upload(p, bytes.Repeat([]byte{value}, length)))
}

func (r *rig) start() *Request {
	f, err := r.comm.Start(comm.Call{Kind: comm.AllGather, DType: dtype.Int32, Count: length / 4}, r.dst, r.src)
	r.must(err)
	return f
}

func (r *rig) done(f *Request) bool {
	done, err := f.Done()
	r.must(err)
	return done
}

func (r *rig) finish(f *Request) {
	for !r.done(f) {
		time.Sleep(time.Millisecond)
	}
}

func (r *rig) expect(when string, p device.Ptr, value byte) {
	r.Helper()
	got := make([]byte, length)
	if r.must(r.queue.Download(got, p)); bytes.Count(got, []byte{value}) != length {
		r.Errorf("%s the memory holds %d to %d, want %d", when, got[0], got[length-1], value)
	}
}

// stall holds up a stream for half a second, by queueing the C library's usleep on it.
func (r *rig) stall(stream *driver.Context) {
	libc, err := dynlib.Open(dynlib.Spec{Files: []string{"libc.so.6"}})
	r.must(err)
	usleep, err := libc.Symbol("usleep")
	r.must(err)
	libcuda, err := dynlib.Open(dynlib.Spec{Files: []string{"libcuda.so.1"}})
	r.must(err)
	var launch dynlib.Func
	if err := libcuda.Bind(map[string]*dynlib.Func{"cuLaunchHostFunc": &launch}); err != nil {
		r.Skip(err)
	}
	r.must(stream.Enter())
	defer stream.Leave()
	if status := int32(launch.Call(stream.Stream(), usleep, 500_000)); status != 0 {
		r.Fatalf("cuLaunchHostFunc failed with %d", status)
	}
}

func TestCollectiveWaitsForTheComputation(t *testing.T) {
	r := newRig(t)
	r.stall(r.comm.compute)
	r.fill(r.src, 1)
	f := r.start()
	if time.Sleep(50 * time.Millisecond); r.done(f) {
		t.Error("the collective ended before its source was written, or Start waited for it")
	}
	r.finish(f)
	r.expect("after the collective", r.dst, 1)
}

func TestComputationWaitsForTheCollectiveOnlyAfterWait(t *testing.T) {
	r := newRig(t)
	r.fill(r.src, 1)
	r.must(r.queue.Sync())
	r.stall(r.comm.side)
	f := r.start()
	r.expect("while the streams should run side by side,", r.dst, 0)
	r.must(f.Wait())
	r.fill(r.src, 2)
	if r.done(f) {
		t.Error("the host waited for the collective")
	}
	r.expect("after the wait", r.dst, 1)
	r.finish(f)
	r.must(f.Wait())
}
