package cudnn

// cuDNN picks its fused kernels by recognising these graphs, so their form is not free:
// an equal one, without the multiplication by one for instance, may match nothing.

// port is a tensor that a run binds to an address.
type port int

const (
	portQ port = iota
	portK
	portV
	portOut
	portOutGrad
	portQGrad
	portKGrad
	portVGrad
	views // the number of ports that have the caller's layouts

	portLogSumExp port = iota - 1
	portRowSums        // of OutGrad·Out
	portQGradSum       // Q's gradient in float32
	portScale
	portMasked
	portOne
	ports
)

func (p port) id() integer { return integer(p) + 1 }

// problem is all of an attention that decides its plan.
type problem struct {
	dataType         dataType
	shapes           [views]shape
	causal, backward bool
}

// ports lists those that the problem's graph has.
func (p *problem) ports() []port {
	list := []port{portQ, portK, portV, portOut, portLogSumExp, portScale}
	if p.causal {
		list = append(list, portMasked)
	}
	if p.backward {
		list = append(list, portOutGrad, portQGrad, portKGrad, portVGrad, portRowSums, portQGradSum, portOne)
	}
	return list
}

func (p *problem) perRow() shape { return p.shapes[portQ].withColumns(1) }

// attentionGraph builds the graph of one problem.
type attentionGraph struct {
	graph
	*problem
}

func (g *attentionGraph) view(p port) tensor { return g.stored(p, g.dataType, g.shapes[p]) }

func (g *attentionGraph) transposedView(p port) tensor {
	return g.stored(p, g.dataType, g.shapes[p].transposed())
}

// product returns a·b as a virtual tensor. b may have fewer heads than a.
func (g *attentionGraph) product(t dataType, a, b tensor) tensor {
	return g.matmul(g.virtual(t, a.withColumns(b.sizes[3])), a, b)
}

// mask hides each key that comes after its query.
func (g *attentionGraph) mask(scores tensor) tensor {
	if !g.causal {
		return scores
	}
	row, column := g.index(scores, 2), g.index(scores, 3)
	visible := g.pointwise(g.virtual(typeBool, scores.shape), opAtLeast, row, column)
	return g.apply(opSelect, scores, g.scalar(portMasked), visible)
}

func (g *attentionGraph) forwardPass() {
	scores := g.product(typeFloat32, g.view(portQ), g.transposedView(portK))
	scores = g.mask(g.apply(opMul, scores, g.scalar(portScale)))
	top := g.reduce(g.float(g.perRow()), reduceMax, scores)
	powers := g.apply(opExp, g.apply(opSub, scores, top))
	sum := g.reduce(g.float(g.perRow()), reduceSum, powers)
	g.pointwise(g.stored(portLogSumExp, typeFloat32, g.perRow()), opAdd, top, g.apply(opLog, sum))
	weights := g.pointwise(g.virtual(g.dataType, scores.shape), opDiv, powers, sum)
	g.matmul(g.view(portOut), weights, g.view(portV))
}

func (g *attentionGraph) backwardPass() {
	q, keys, outGrad, scale := g.view(portQ), g.transposedView(portK), g.view(portOutGrad), g.scalar(portScale)

	terms := g.pointwise(g.float(packed(outGrad.sizes)), opMul, outGrad, g.view(portOut))
	rowSums := g.pointwise(g.stored(portRowSums, typeFloat32, g.perRow()), opMul,
		g.reduce(g.float(g.perRow()), reduceSum, terms), g.scalar(portOne))

	scores := g.apply(opMul, g.product(typeFloat32, q, keys), scale)
	weights := g.apply(opExp, g.mask(g.apply(opSub, scores, g.stored(portLogSumExp, typeFloat32, g.perRow()))))
	g.sumOverQueries(portVGrad, weights, outGrad)

	weightsGrad := g.product(typeFloat32, outGrad, g.transposedView(portV))
	scoresGrad := g.apply(opMul, g.apply(opMul, g.apply(opSub, weightsGrad, rowSums), weights), scale)
	g.sumOverQueries(portKGrad, scoresGrad, q)

	sum := g.matmul(g.stored(portQGradSum, typeFloat32, packed(q.sizes)), scoresGrad, g.transpose(g.dataType, keys))
	g.pointwise(g.view(portQGrad), opIdentity, sum)
}

// sumOverQueries stores factorsᵀ·x in result, summed over the heads that share one of its own.
func (g *attentionGraph) sumOverQueries(result port, factors, x tensor) {
	factors = g.transpose(g.dataType, factors)
	if x.sizes[1] == g.shapes[result].sizes[1] {
		g.matmul(g.view(result), factors, x)
		return
	}
	g.reduce(g.view(result), reduceSum, g.product(g.dataType, factors, x))
}
