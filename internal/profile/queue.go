package profile

import (
	"fmt"

	"github.com/slate/slate/internal/device"
)

// Queue implements storage.Observer.
func (p *Profiler) Queue(q device.Queue) device.Queue { return timedQueue{q, p} }

// timedQueue adds each piece of work to the log, with the time that the device takes over it.
type timedQueue struct {
	device.Queue
	r *Profiler
}

func (q timedQueue) timed(name string, work func() error) (err error) {
	r := q.r
	run := r.running()
	w := Work{Step: run.step, Phase: run.phase, Name: name, Start: r.log.Moments[r.tick()].At}
	if w.Step == nil {
		return work()
	}
	if name == run.kernel {
		w.Fused = run.fused
	}
	timer := q.Time(func() { err = work() })
	r.log.Work, r.timers = append(r.log.Work, w), append(r.timers, timer)
	return err
}

func (q timedQueue) Launch(l *device.Launch) error {
	return q.timed(l.Program.Name, func() error { return q.Queue.Launch(l) })
}

func (q timedQueue) MatMul(m *device.MatMul) error {
	name := fmt.Sprintf("matmul %d×%d×%d", m.C.Sizes[1], m.C.Sizes[2], m.A.Sizes[2])
	if batch := m.C.Sizes[0]; batch != 1 {
		name += fmt.Sprintf(", batch %d", batch)
	}
	return q.timed(name, func() error { return q.Queue.MatMul(m) })
}

func (q timedQueue) MatMulCodes(m *device.CodeMatMul) error {
	return q.timed(fmt.Sprintf("matmul %d×%d×%d, 4-bit", m.C.Sizes[0], m.C.Sizes[1], m.A.Sizes[1]), func() error { return q.Queue.MatMulCodes(m) })
}

func (q timedQueue) Convolution(c *device.Convolution) error {
	name := fmt.Sprintf("%v %v by %v", c.Pass, c.X.Shape(), c.W.Shape())
	return q.timed(name, func() error { return q.Queue.Convolution(c) })
}

func (q timedQueue) Attention(a *device.Attention) error {
	return q.timed("attention", func() error { return q.Queue.Attention(a) })
}

func (q timedQueue) AttentionBackward(a *device.Attention, g *device.AttentionGrads) error {
	return q.timed("attention_grad", func() error { return q.Queue.AttentionBackward(a, g) })
}

func (q timedQueue) Sort(s *device.Sort) error {
	return q.timed("sort", func() error { return q.Queue.Sort(s) })
}

func (q timedQueue) Upload(dst device.Ptr, src []byte) error {
	return q.timed("upload", func() error { return q.Queue.Upload(dst, src) })
}

func (q timedQueue) Download(dst []byte, src device.Ptr) error {
	return q.timed("download", func() error { return q.Queue.Download(dst, src) })
}

func (q timedQueue) Offload(src device.Ptr, bytes int) (o device.Offloaded, err error) {
	err = q.timed("download", func() error {
		o, err = q.Queue.Offload(src, bytes)
		return err
	})
	return o, err
}

func (q timedQueue) Reload(dst device.Ptr, from device.Offloaded) error {
	return q.timed("upload", func() error { return q.Queue.Reload(dst, from) })
}
