package cudnn

// shape is the sizes and strides of a tensor, by batch, head, row and column.
type shape struct{ sizes, strides [4]integer }

func packed(sizes [4]integer) shape {
	return shape{sizes, [4]integer{sizes[1] * sizes[2] * sizes[3], sizes[2] * sizes[3], sizes[3], 1}}
}

// withColumns returns a packed shape like s but for the number of columns.
func (s shape) withColumns(columns integer) shape {
	s.sizes[3] = columns
	return packed(s.sizes)
}

func (s shape) transposed() shape {
	s.sizes[2], s.sizes[3] = s.sizes[3], s.sizes[2]
	s.strides[2], s.strides[3] = s.strides[3], s.strides[2]
	return s
}

func (s shape) elements() int { return int(s.sizes[0] * s.sizes[1] * s.sizes[2] * s.sizes[3]) }

// byteAlignment is what the fused kernels ask of every address and stride.
const byteAlignment = 16

// tensor is an edge of a graph.
type tensor struct {
	descriptor
	shape
}

// graph builds a list of operations. Each takes its result as its first parameter, and returns it.
type graph struct {
	builder
	operations []descriptor
	virtuals   integer
}

func (g *graph) tensor(id integer, t dataType, s shape, more ...attribute) tensor {
	return tensor{g.build(kindTensor, append(more,
		with(tensorID, id), with(tensorType, t), with(tensorAlignment, integer(byteAlignment)),
		with(tensorSizes, s.sizes[:]...), with(tensorStrides, s.strides[:]...))...), s}
}

// stored returns a tensor in the GPU's memory.
func (g *graph) stored(p port, t dataType, s shape) tensor { return g.tensor(p.id(), t, s) }

// scalar returns a float32 that the host passes with each run.
func (g *graph) scalar(p port) tensor {
	return g.tensor(p.id(), typeFloat32, packed([4]integer{1, 1, 1, 1}), with(tensorByValue, boolean(true)))
}

// virtual returns a tensor that exists only inside the fused kernel.
func (g *graph) virtual(t dataType, s shape) tensor {
	g.virtuals++
	return g.tensor(ports.id()+g.virtuals, t, s, with(tensorVirtual, boolean(true)))
}

// float returns a virtual float32 tensor.
func (g *graph) float(s shape) tensor { return g.virtual(typeFloat32, s) }

func (g *graph) add(k kind, attributes ...attribute) {
	g.operations = append(g.operations, g.build(k, attributes...))
}

func (g *graph) matmul(c, a, b tensor, more []attribute) tensor {
	g.add(kindMatMulOperation, append(more, with(matmulOf, g.build(kindMatMul, with(matmulPrecision, typeFloat32))),
		with(matmulA, a.descriptor), with(matmulB, b.descriptor), with(matmulC, c.descriptor))...)
	return c
}

// reduce folds the dimensions in which y has size 1, or fewer heads than x.
func (g *graph) reduce(y tensor, mode reduceMode, x tensor) tensor {
	how := g.build(kindReduce, with(reduceModeOf, mode), with(reducePrecision, typeFloat32))
	g.add(kindReduceOperation, with(reduceOf, how), with(reduceX, x.descriptor), with(reduceY, y.descriptor))
	return y
}

// transpose returns a virtual view of x with its rows and columns swapped, rounded to t.
func (g *graph) transpose(t dataType, x tensor) tensor {
	y := g.virtual(t, x.transposed())
	g.add(kindReshapeOperation, with(reshapeX, x.descriptor), with(reshapeY, y.descriptor))
	return y
}

func (g *graph) pointwise(y tensor, mode pointwiseMode, inputs ...tensor) tensor {
	return g.elementwise(y, g.build(kindPointwise, with(pointwiseModeOf, mode), with(pointwisePrecision, typeFloat32)), inputs...)
}

// test returns a comparison or a conjunction, shaped like x.
func (g *graph) test(mode pointwiseMode, x, y tensor) tensor {
	how := g.build(kindPointwise, with(pointwiseModeOf, mode), with(pointwisePrecision, typeBool))
	return g.elementwise(g.virtual(typeBool, x.shape), how, x, y)
}

// apply is pointwise into a virtual float32 tensor shaped like the first input.
func (g *graph) apply(mode pointwiseMode, inputs ...tensor) tensor {
	return g.pointwise(g.float(inputs[0].shape), mode, inputs...)
}

// index returns the position of each element of x along an axis.
func (g *graph) index(x tensor, axis integer, precision dataType) tensor {
	how := g.build(kindPointwise, with(pointwiseModeOf, opIndex), with(pointwisePrecision, precision), with(pointwiseAxis, axis))
	return g.elementwise(g.virtual(typeInt32, x.shape), how, x)
}

func (g *graph) elementwise(y tensor, how descriptor, inputs ...tensor) tensor {
	attributes := []attribute{with(pointwiseOf, how), with(pointwiseY, y.descriptor)}
	for i, name := range []attributeName{pointwiseX, pointwiseB, pointwiseT}[:len(inputs)] {
		attributes = append(attributes, with(name, inputs[i].descriptor))
	}
	g.add(kindPointwiseOperation, attributes...)
	return y
}
