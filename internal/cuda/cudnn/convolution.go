package cudnn

import (
	"errors"
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/cuda/arena"
	"github.com/slate/slate/internal/device"
)

// ErrNoEngine says that the library has no engine for a convolution that keeps the device's contract. Nothing was written.
var ErrNoEngine = errors.New("cuDNN has no engine for this convolution")

type (
	convolutionMode int32
	single          float32
	double          float64
)

func (single) attributeType() uintptr          { return 4 }
func (double) attributeType() uintptr          { return 5 }
func (convolutionMode) attributeType() uintptr { return 7 }

const (
	kindConvolution kind = 1

	convolutionPrecision     attributeName = 100
	convolutionModeOf        attributeName = 101
	convolutionDilations     attributeName = 102
	convolutionStrides       attributeName = 103
	convolutionPaddingAfter  attributeName = 104
	convolutionPaddingBefore attributeName = 105
	convolutionDimensions    attributeName = 106

	crossCorrelation convolutionMode = 1
)

// convolutionOperations has, for each pass, the kind of its operation and the names of that one's attributes.
var convolutionOperations = [...]struct {
	kind             kind
	alpha, beta, how attributeName
	operands         [3]attributeName
}{
	device.Forward:        {10, 700, 701, 702, [3]attributeName{704, 703, 705}},
	device.InputGradient:  {12, 706, 707, 708, [3]attributeName{710, 709, 711}},
	device.WeightGradient: {11, 712, 713, 714, [3]attributeName{716, 715, 717}},
}

var convolutionTypes = map[dtype.DType]dataType{dtype.Float32: typeFloat32, dtype.Float64: 1, dtype.Float16: typeFloat16, dtype.BFloat16: typeBFloat16}

// convolution is all of a device.Convolution that decides its plan.
type convolution struct {
	element   dtype.DType
	pass      device.ConvolutionPass
	sizes     [3][4]int
	alignment int
	device.Window
}

// TakesConvolution reports whether c is for the library. That pads both edges alike, since
// with more padding at the far edge some of its engines give a wrong gradient for the weight.
func TakesConvolution(c *device.Convolution) bool {
	for d := range 2 {
		room := c.X.Sizes[2+d] + 2*c.Padding[d] - (c.W.Sizes[2+d]-1)*c.Dilation[d] - 1
		if room < 0 || room/c.Stride[d]+1 != c.Y.Sizes[2+d] {
			return false
		}
	}
	return max(c.X.Len(), c.W.Len(), c.Y.Len()) <= math.MaxInt32
}

// Convolution queues a pass whose weight has its channels last. The first call with each shape chooses an engine, which is slow.
func (h *Handle) Convolution(c *device.Convolution, scratch device.Allocator) error {
	problem := convolution{element: c.X.DType, pass: c.Pass, alignment: byteAlignment, Window: c.Window}
	addresses := make([]address, 3)
	for i, v := range c.Operands() {
		problem.sizes[i], addresses[i] = [4]int(v.Sizes[:]), address(v.First())
		for int(v.First())%problem.alignment != 0 {
			problem.alignment /= 2
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	p, err := h.convolutions.Get(problem, h.entered(func() *plan { return h.chooseEngine(&problem, addresses, scratch) }))
	if err != nil {
		return err
	}
	if p.refusal != nil {
		return p.refusal
	}
	return arena.Borrow(scratch, p.workspace, func(workspace device.Ptr) error {
		return h.ctx.Submit(func(uintptr, []uintptr) error { return h.convolve(p, addresses, workspace) })
	})
}

// convolve runs a plan on X, W and Y.
func (h *Handle) convolve(p *plan, addresses []address, workspace device.Ptr) error {
	var b builder
	defer b.free()
	pack := b.build(kindVariantPack, with[integer](packIDs, 1, 2, 3), with(packAddresses, addresses...), with(packWorkspace, address(workspace)))
	if b.err != nil {
		return b.err
	}
	return call(&execute, h.handle, uintptr(p.descriptor), uintptr(pack))
}

func integers(name attributeName, values ...int) attribute {
	converted := make([]integer, len(values))
	for i, v := range values {
		converted[i] = integer(v)
	}
	return with(name, converted...)
}

// operation builds the one operation of the problem's graph. The library infers the groups from the channels.
func (c *convolution) operation(b *builder) descriptor {
	names, precision := &convolutionOperations[c.pass], typeFloat32
	attributes := []attribute{with(names.alpha, single(1)), with(names.beta, single(0))}
	if c.element == dtype.Float64 {
		precision, attributes = convolutionTypes[c.element], []attribute{with(names.alpha, double(1)), with(names.beta, double(0))}
	}
	for i, s := range c.sizes {
		attributes = append(attributes, with(names.operands[i], b.build(kindTensor,
			integers(tensorID, i+1), with(tensorType, convolutionTypes[c.element]), integers(tensorAlignment, c.alignment),
			integers(tensorSizes, s[:]...), integers(tensorStrides, s[2]*s[3]*s[1], 1, s[3]*s[1], s[1]))))
	}
	how := b.build(kindConvolution, with(convolutionPrecision, precision), with(convolutionModeOf, crossCorrelation),
		integers(convolutionDimensions, 2), integers(convolutionStrides, c.Stride[:]...), integers(convolutionDilations, c.Dilation[:]...),
		integers(convolutionPaddingBefore, c.Padding[:]...), integers(convolutionPaddingAfter, c.Padding[:]...))
	return b.build(names.kind, append(attributes, with(names.how, how))...)
}

func (c *convolution) elements(operand int) int {
	s := c.sizes[operand]
	return s[0] * s[1] * s[2] * s[3]
}

// workspaceLimit allows for a library that pads or converts its operands.
func (c *convolution) workspaceLimit() int {
	return 32<<20 + (c.elements(0)+c.elements(1)+c.elements(2))*c.element.Size()
}

func (c *convolution) multiplyAdds() int { return c.elements(2) * (c.elements(1) / c.sizes[1][0]) }
