package driver

import (
	"errors"
	"unsafe"

	"github.com/slate/slate/internal/cuda/replay"
	"github.com/slate/slate/internal/dynlib"
)

// Replays counts the graphs that have been launched.
func (c *Context) Replays() int64 { return c.replays.Load() }

// threadStream is a Context as its launcher's thread sees it. It is the replay.Stream.
type threadStream struct {
	context *Context
	// capture is a stream that never runs anything. Other threads may be waiting on the real one, which would end a capture.
	capture uintptr
}

func (s *threadStream) Make(c *replay.Call) {
	s.context.launcher.fail(c.Queue(s.context.stream, c.Words))
}

// graph is a replay.Graph.
type graph struct {
	context            *Context
	source, executable uintptr
	ends               [][]uintptr // the last nodes of each call
	update             kernelNode
}

// kernelNode is the arguments of cuGraphExecKernelNodeSetParams, and what they point to.
type kernelNode struct {
	args      [3]uintptr
	parameter uintptr

	function uintptr // a CUDA_KERNEL_NODE_PARAMS_v2 from here on
	geometry
	parameters uintptr
	_          [3]uintptr
}

func (s *threadStream) Capture(calls []*replay.Call, parents []replay.Set) (replay.Graph, error) {
	const relaxed = 2 // CU_STREAM_CAPTURE_MODE_RELAXED, which forbids other threads nothing
	if s.capture == 0 {
		if err := call(&cuStreamCreate, uintptr(unsafe.Pointer(&s.capture)), nonBlocking); err != nil {
			return nil, err
		}
	}
	err := call(&cuStreamBeginCapture, s.capture, relaxed)
	if err != nil {
		return nil, err
	}
	g := &graph{context: s.context}
	for i := 0; i < len(calls) && err == nil; i++ {
		err = g.add(s.capture, calls[i], parents[i])
	}
	if err = errors.Join(err, call(&cuStreamEndCapture, s.capture, uintptr(unsafe.Pointer(&g.source)))); err == nil {
		err = call(&cuGraphInstantiate, uintptr(unsafe.Pointer(&g.executable)), g.source, 0)
	}
	if err != nil {
		g.Free()
		return nil, err
	}
	return g, nil
}

// add captures a call behind its parents.
func (g *graph) add(stream uintptr, c *replay.Call, parents replay.Set) error {
	const replace = 1 // CU_STREAM_SET_CAPTURE_DEPENDENCIES
	var after []uintptr
	for parent := range parents.All {
		after = append(after, g.ends[parent]...)
	}
	if err := call(&cuStreamUpdateCaptureDependencies, stream, uintptr(unsafe.Pointer(unsafe.SliceData(after))), uintptr(len(after)), replace); err != nil {
		return err
	}
	if err := c.Queue(stream, c.Words); err != nil {
		return err
	}
	var status, ends, count uintptr
	err := call(&cuStreamGetCaptureInfo, stream, uintptr(unsafe.Pointer(&status)), 0, 0, uintptr(unsafe.Pointer(&ends)), uintptr(unsafe.Pointer(&count)))
	g.ends = append(g.ends, append([]uintptr(nil), unsafe.Slice((*uintptr)(dynlib.Pointer(ends)), count)...))
	return err
}

func (g *graph) Update(i int, c *replay.Call) error {
	n := &g.update
	n.args = [...]uintptr{g.executable, g.ends[i][0], uintptr(unsafe.Pointer(&n.function))}
	n.function, n.geometry = c.ID, launchIn(c.Words).geometry
	n.parameters, n.parameter = uintptr(unsafe.Pointer(&n.parameter)), uintptr(unsafe.Pointer(&c.Words[launchWords]))
	return call(&cuGraphExecKernelNodeSetParams, n.args[:]...)
}

func (g *graph) Launch() {
	g.context.replays.Add(1)
	g.context.launcher.fail(call(&cuGraphLaunch, g.executable, g.context.stream))
}

func (g *graph) Free() {
	if g.executable != 0 {
		cuGraphExecDestroy.Call(g.executable)
	}
	if g.source != 0 {
		cuGraphDestroy.Call(g.source)
	}
}
