package builtin

import (
	"fmt"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/cuda/driver"
	"github.com/slate/slate/internal/device"
	"github.com/slate/slate/internal/layout"
)

const (
	tiledThreads  = 256
	decodeThreads = 512
	// Up to this many queries, a block for each beats a tile that is almost empty.
	maxDecodeQueries = 8
	// The kernels add positions in 32 bits.
	maxPositions = 1 << 29
	// The kernels for the tensor cores move 16 bytes at a time, and keep a row of the result in registers.
	chunkElements, maxMMAWidth = 8, 256
)

// attentionVariant is what a module of attention is compiled for, besides its type.
type attentionVariant struct {
	tile, columns           int // the rows that one block owns, and the columns of its result that it writes
	width, step, blocks     int // on the tensor cores: of a head, padded; the rows that pass at once; the blocks that a multiprocessor should hold
	capped, masked, dropped bool
	bias                    dtype.DType // or 0
}

func (m module) defineAttention(define func(name string, value any)) {
	flag := map[bool]int{true: 1}
	bias := m.element
	if m.bias != 0 {
		bias = m.bias
	}
	define("BACKWARD", flag[m.family == backwardFamily || m.family == mmaBackwardFamily])
	define("TILE", m.tile)
	define("COLUMNS", m.columns)
	define("CAPPED", flag[m.capped])
	define("MASKED", flag[m.masked])
	define("DROPPED", flag[m.dropped])
	define("BIASED", flag[m.bias != 0])
	define("BIAS", bias)
	define("MAX_LISTED", maxListed)
	if m.family == decodeFamily {
		define("THREADS", decodeThreads)
	}
	if m.onTensorCores() {
		define("BFLOAT16", flag[m.element == dtype.BFloat16])
		define("WIDTH", m.width)
		define("STEP", m.step)
		define("BLOCKS", m.blocks)
	}
}

func (m module) onTensorCores() bool {
	return m.family == mmaForwardFamily || m.family == mmaBackwardFamily
}

// attentionModule returns a family's module for the type and the options of a, and for a result of the given width.
func attentionModule(f family, a *device.Attention, width int) module {
	m := module{family: f, element: a.Q.DType}
	m.capped, m.masked, m.dropped = a.SoftCap != 0, a.Mask.Base != 0, a.Dropout.P != 0
	if a.Bias.Base != 0 {
		m.bias = a.Bias.DType
	}
	switch {
	case m.onTensorCores():
		m.sizeForTensorCores(width)
		return m
	case f == decodeFamily:
		m.tile = 1
	case m.element == dtype.Float64:
		m.tile = 32 // with its operands, a tile must fit 48 KiB of shared memory
	default:
		m.tile = 64
	}
	for m.columns = 32; m.columns < min(width, 128); {
		m.columns *= 2
	}
	return m
}

// sizeForTensorCores chooses sizes whose sums fit a thread's registers.
func (m *module) sizeForTensorCores(width int) {
	m.width = layout.RoundUp(width, 32)
	m.tile, m.step, m.columns, m.blocks = 64, 64, m.width, 1
	if m.width > 128 {
		m.step, m.columns = 32, m.width/2
	} else if m.width > 64 && m.family == mmaBackwardFamily {
		m.step = 32
	}
}

// block returns the size of a block, with the shared memory that attention_mma.cu lays out.
func (m module) block() driver.Shape {
	const statisticsBytes = 12
	rowBytes, threads := (m.width+chunkElements)*m.element.Size(), [3]int{m.tile / 16 * 32}
	switch m.family {
	case mmaForwardFamily:
		return driver.Shape{Block: threads, Shared: (m.tile + 4*m.step) * rowBytes, Awaits: true}
	case mmaBackwardFamily:
		return driver.Shape{Block: threads, Shared: (2*m.tile+4*m.step)*rowBytes + 2*m.step*statisticsBytes, Awaits: true}
	case decodeFamily:
		return driver.Shape{Block: [3]int{decodeThreads}}
	}
	return driver.Shape{Block: [3]int{tiledThreads}}
}

// tensorCoreModule returns a family's module for a, unless the card or the layout of one of the views rules that out.
func (k *Kernels) tensorCoreModule(f family, a *device.Attention, views ...*device.View) (m module, ok bool) {
	width := max(a.K.Sizes[3], a.V.Sizes[3])
	if k.ctx.Major < 8 || a.Q.DType.Size() != 2 || width > maxMMAWidth {
		return m, false
	}
	for _, v := range append(views, &a.Q, &a.K, &a.V, &a.Out) {
		misaligned := int(v.First())/2 | v.Sizes[3]
		for d := range 3 {
			misaligned |= v.Strides[d] * min(v.Sizes[d]-1, 1)
		}
		if misaligned%chunkElements != 0 {
			return m, false
		}
	}
	m = attentionModule(f, a, width)
	return m, m.block().Shared <= k.ctx.SharedMemory
}

// attentionKernel is a launch with a block for each tile of the queries or of the keys, and each of so many parts of the columns.
type attentionKernel struct {
	name   string
	ofKeys bool
	parts  int
}

// launchAttention runs kernels one after the other. Each takes as many launches as its list of sequences needs.
func (k *Kernels) launchAttention(m module, a *device.Attention, args *attentionArgs, kernels ...attentionKernel) error {
	if positions := max(a.Q.Sizes[2], a.K.Sizes[2]); positions > maxPositions {
		return fmt.Errorf("attention on a GPU takes at most %d positions, not %d", maxPositions, positions)
	}
	for sequences := range listsOf(a) {
		for _, kernel := range kernels {
			rows, shape := &a.Q, m.block()
			if kernel.ofKeys {
				rows = &a.K
			}
			shape.Grid = [3]int{args.list(sequences, rows, m.tile) * rows.Sizes[1], kernel.parts}
			if err := k.launch(m, kernel.name, shape, wordsOf(args)); err != nil {
				return err
			}
		}
	}
	return nil
}

// Attention queues the forward pass, which needs no workspace.
func (k *Kernels) Attention(a *device.Attention) error {
	f, name, width := forwardFamily, "forward", a.V.Sizes[3]
	if a.Q.Sizes[2] <= maxDecodeQueries {
		f, name = decodeFamily, "decode"
	} else if m, ok := k.tensorCoreModule(mmaForwardFamily, a); ok {
		return k.launchAttention(m, a, argsOf(a), attentionKernel{name: name})
	}
	m := attentionModule(f, a, width)
	return k.launchAttention(m, a, argsOf(a), attentionKernel{name: name, parts: layout.CeilDiv(width, m.columns)})
}

// AttentionBackward queues the backward pass, which borrows three numbers for each query.
func (k *Kernels) AttentionBackward(a *device.Attention, g *device.AttentionGrads, scratch device.Allocator) error {
	args, width := argsOf(a), max(a.K.Sizes[3], a.V.Sizes[3])
	args.outGrad, args.qGrad, args.kGrad, args.vGrad = headsOf(&g.Out), headsOf(&g.Q), headsOf(&g.K), headsOf(&g.V)
	args.biasGrad = overScoresOf(&g.Bias)
	kernels := []attentionKernel{{name: "backward_queries"}}
	m, ok := k.tensorCoreModule(mmaBackwardFamily, a, &g.Out, &g.Q, &g.K, &g.V)
	if !ok {
		m = attentionModule(backwardFamily, a, width)
		kernels = []attentionKernel{{name: "sum_rows"}, {name: "backward_queries", parts: layout.CeilDiv(a.Q.Sizes[3], m.columns)}}
	}
	kernels = append(kernels, attentionKernel{"backward_keys", true, layout.CeilDiv(width, m.columns)})
	return arena.Borrow(scratch, 3*a.LogSumExp.Len()*a.LogSumExp.DType.Size(), func(statistics device.Ptr) error {
		args.statistics = statistics
		return k.launchAttention(m, a, args, kernels...)
	})
}
