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
	portQueries        // the length of each sequence of queries, in a padded problem
	portKeys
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
	// padded makes the graph mask what lies past the sequences' ends, for a library that would not.
	padded bool
}

// ports lists those that the problem's graph has.
func (p *problem) ports() []port {
	list := []port{portQ, portK, portV, portOut, portLogSumExp, portScale}
	if p.padded {
		list = append(list, portQueries, portKeys)
	}
	if p.causal || p.padded {
		list = append(list, portMasked)
	}
	if p.backward {
		list = append(list, portOutGrad, portQGrad, portKGrad, portVGrad, portRowSums, portQGradSum, portOne)
	}
	return list
}

func (p *problem) perRow() shape { return p.shapes[portQ].withColumns(1) }

func (p *problem) perSequence() shape { return packed([4]integer{p.shapes[portQ].sizes[0], 1, 1, 1}) }

// attentionGraph builds the graph of one problem.
type attentionGraph struct {
	graph
	*problem
	scale, masked tensor
	queries, keys tensor // the lengths, if padded
}

func newAttentionGraph(p *problem) *attentionGraph {
	g := &attentionGraph{problem: p}
	g.scale, g.masked = g.scalar(portScale), g.scalar(portMasked)
	if p.padded {
		g.queries, g.keys = g.stored(portQueries, typeInt32, p.perSequence()), g.stored(portKeys, typeInt32, p.perSequence())
	}
	if p.backward {
		g.backwardPass()
	} else {
		g.forwardPass()
	}
	return g
}

func (g *attentionGraph) view(p port) tensor { return g.stored(p, g.dataType, g.shapes[p]) }

func (g *attentionGraph) transposedView(p port) tensor {
	return g.stored(p, g.dataType, g.shapes[p].transposed())
}

// lengths tells a product of a padded problem which of its dimensions run over queries and keys.
func (g *attentionGraph) lengths(queries, keys attributeName) []attribute {
	if !g.padded {
		return nil
	}
	return []attribute{with(queries, g.queries.descriptor), with(keys, g.keys.descriptor)}
}

// pairs returns a virtual tensor with a dot product for each query and key.
func (g *attentionGraph) pairs(byQuery, byKey tensor) tensor {
	return g.matmul(g.float(byQuery.withColumns(byKey.sizes[3])), byQuery, byKey, g.lengths(matmulRows, matmulColumns))
}

// mask hides what lies past the sequences' ends, and each key that comes after its query.
func (g *attentionGraph) mask(scores tensor) tensor {
	if g.padded {
		query, key := g.index(scores, 2, typeInt32), g.index(scores, 3, typeInt32)
		scores = g.apply(opSelect, scores, g.masked, g.test(opAnd, g.test(opBelow, query, g.queries), g.test(opBelow, key, g.keys)))
	}
	if g.causal {
		query, key := g.index(scores, 2, typeFloat32), g.index(scores, 3, typeFloat32)
		scores = g.apply(opSelect, scores, g.masked, g.test(opAtLeast, query, key))
	}
	return scores
}

func (g *attentionGraph) forwardPass() {
	scores := g.mask(g.apply(opMul, g.pairs(g.view(portQ), g.transposedView(portK)), g.scale))
	top := g.reduce(g.float(g.perRow()), reduceMax, scores)
	powers := g.apply(opExp, g.apply(opSub, scores, top))
	sum := g.reduce(g.float(g.perRow()), reduceSum, powers)
	g.pointwise(g.stored(portLogSumExp, typeFloat32, g.perRow()), opAdd, top, g.apply(opLog, sum))
	weights := g.pointwise(g.virtual(g.dataType, scores.shape), opDiv, powers, sum)
	g.matmul(g.view(portOut), weights, g.view(portV), g.lengths(matmulRows, matmulDepth))
}

func (g *attentionGraph) backwardPass() {
	q, k, outGrad := g.view(portQ), g.transposedView(portK), g.view(portOutGrad)

	terms := g.pointwise(g.float(packed(outGrad.sizes)), opMul, outGrad, g.view(portOut))
	rowSums := g.pointwise(g.stored(portRowSums, typeFloat32, g.perRow()), opMul,
		g.reduce(g.float(g.perRow()), reduceSum, terms), g.scalar(portOne))

	scores := g.apply(opMul, g.pairs(q, k), g.scale)
	weights := g.apply(opExp, g.mask(g.apply(opSub, scores, g.stored(portLogSumExp, typeFloat32, g.perRow()))))
	g.sumOverQueries(portVGrad, weights, outGrad)

	weightsGrad := g.pairs(outGrad, g.transposedView(portV))
	scoresGrad := g.apply(opMul, g.apply(opMul, g.apply(opSub, weightsGrad, rowSums), weights), g.scale)
	g.sumOverQueries(portKGrad, scoresGrad, q)

	sum := g.stored(portQGradSum, typeFloat32, packed(q.sizes))
	g.matmul(sum, scoresGrad, g.transpose(g.dataType, k), g.lengths(matmulRows, matmulDepth))
	g.pointwise(g.view(portQGrad), opIdentity, sum)
}

// sumOverQueries stores factorsᵀ·x in result, summed over the heads that share one of its own.
func (g *attentionGraph) sumOverQueries(result port, factors, x tensor) {
	factors, lengths := g.transpose(g.dataType, factors), g.lengths(matmulDepth, matmulRows)
	if x.sizes[1] == g.shapes[result].sizes[1] {
		g.matmul(g.view(result), factors, x, lengths)
		return
	}
	byHead := g.matmul(g.virtual(g.dataType, factors.withColumns(x.sizes[3])), factors, x, lengths)
	g.reduce(g.view(result), reduceSum, byHead)
}
