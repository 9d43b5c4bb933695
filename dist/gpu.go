package dist

import (
	"fmt"
	"time"

	"github.com/slate/slate/internal/comm"
	"github.com/slate/slate/internal/comm/nccl"
	"github.com/slate/slate/internal/cuda"
	"github.com/slate/slate/internal/device"
)

// pollTime is how often the oldest collective on the GPU is checked on. Nothing waits for that check.
const pollTime = 20 * time.Millisecond

// gpuLink runs collectives through NCCL, and watches them: by itself NCCL waits for a lost rank for ever.
type gpuLink struct {
	link     *link
	device   *cuda.Device
	comm     *nccl.Comm
	requests chan pendingRequest
	drained  chan struct{}
}

type pendingRequest struct {
	*nccl.Request
	call comm.Call
}

// connectGPU forms the group of GPUs. If some rank lacks NCCL, it fails on all.
func connectGPU(l *link, d *cuda.Device) (*gpuLink, error) {
	const ready, failed = '+', '!'
	var id nccl.ID
	_, err := nccl.Load()
	if err == nil && l.world.Rank == 0 {
		id, err = nccl.NewID()
	}
	message := append([]byte{ready}, id[:]...)
	if err != nil {
		message = append([]byte{failed}, err.Error()...)
	}
	messages := l.exchange(message)
	for rank, message := range messages {
		if len(message) == 0 || message[0] != ready {
			return nil, fmt.Errorf("rank %d cannot reach the other GPUs: %s", rank, message[min(1, len(message)):])
		}
	}
	copy(id[:], messages[0][1:])
	defer l.watch("the start of NCCL").Stop()
	comm, err := nccl.Join(d.Context(), id, l.world.Rank, l.world.Size)
	if err != nil {
		return nil, err
	}
	g := &gpuLink{link: l, device: d, comm: comm, requests: make(chan pendingRequest, backlog), drained: make(chan struct{})}
	go g.watchRequests()
	return g, nil
}

// start queues a collective. If that fails the job ends, since other ranks may have queued theirs.
func (g *gpuLink) start(call comm.Call, dst, src device.Ptr) (wait func()) {
	call.OnGPU = true
	g.link.post(call, nil) // the hosts compare their calls while the GPUs get on
	// NCCL connects to other ranks as it first needs them, so even queueing can hang.
	defer g.link.watch(call.String()).Stop()
	request, err := g.comm.Start(call, dst, src)
	g.must(err)
	g.requests <- pendingRequest{request, call}
	return func() { g.must(request.Wait()) }
}

func (g *gpuLink) must(err error) {
	if err != nil {
		g.link.abort(err)
	}
}

func (g *gpuLink) watchRequests() {
	defer close(g.drained)
	for request := range g.requests {
		timer := g.link.watch(request.call.String())
		for {
			done, err := request.Done()
			if g.must(err); done {
				break
			}
			time.Sleep(pollTime)
		}
		timer.Stop()
	}
}

// close waits for every request, and leaves the group.
func (g *gpuLink) close() {
	close(g.requests)
	<-g.drained
	defer g.link.watch("the end of NCCL").Stop()
	g.must(g.comm.Close())
}
