package flash

import (
	"slices"

	"github.com/slate/slate/kernel"
)

// operand is a tensor that a pass may take.
type operand uint8

const (
	queries operand = iota
	keys
	values
	output
	outputGrad
	queryGrad
	keyGrad
	valueGrad
	// Where heads are wide, a launch multiplies some columns of one operand, and writes those of one result.
	factorColumns
	resultColumns

	logSumExp
	// These three are what the backward needs of each query. See [statistics].
	shifts
	logSums
	means

	// For each query, the state of its softmax over each part of the keys, and the values summed by those weights.
	partPeaks
	partTotals
	partSums

	mask
	bias
	biasGrad
	keyLengths
	// Packed sequences are cut into pieces. These say where each starts, and where its sequence starts and ends.
	pieceStarts
	sequenceStarts
	sequenceEnds
	piece // is never read: it has the length of one
	operandCount
)

var operandNames = [operandCount]string{
	"q", "k", "v", "out", "outGrad", "qGrad", "kGrad", "vGrad", "factor", "result", "logSumExp", "shifts", "logSums", "means",
	"partPeaks", "partTotals", "partSums", "mask", "bias", "biasGrad", "keyLengths", "pieceStarts", "sequenceStarts", "sequenceEnds", "piece",
}

// byKey reports whether a matrix that is read has a row for each key, and not for each query.
func (o operand) byKey() bool { return o == keys || o == values }

// across returns the dimension along the rows of a matrix.
func (o operand) across() string {
	if o == queries || o == keys || o == queryGrad || o == keyGrad {
		return "width"
	}
	return "depth"
}

// program is a pass while it is being defined. One program has a tile of the queries of one head, or a tile
// of the keys that a group of heads shares, or in partPass a tile of the members of a group at one position.
type program struct {
	*kernel.Builder
	form
	operands []operand // in the order of the kernel's tensors
	tensors  [operandCount]kernel.Tensor
	scalars  scalars[kernel.Value]

	batch, group, member kernel.Range // a head of the queries is a member of a group
	query, key           kernel.Range // the current tiles
	part                 kernel.Range
	whole                map[string]kernel.Range
	// If sequences are packed, these bound the program's, and say which lanes of its tile are in it.
	start, end, owned kernel.Value
}

func newProgram(k *kernel.Builder, f form) *program {
	p := &program{Builder: k, form: f, scalars: declareScalars(k)}
	if f.pass == mergePass {
		return p
	}
	for _, o := range []operand{queries, keys, values} {
		p.declare(o, rowDims(o.byKey(), o.across())...)
	}
	p.placeInGrid()
	if !f.wide {
		p.whole = map[string]kernel.Range{"width": k.Whole("width"), "depth": k.Whole("depth")}
	} else {
		p.result(resultColumns, "columns")
		p.whole = map[string]kernel.Range{"columns": k.Whole("columns")}
	}
	return p
}

func (p *program) placeInGrid() {
	if p.pass == partPass {
		p.declare(partPeaks, rowDims(false, "parts")...)
		p.part, p.batch, p.group, p.query, p.member = p.Grid("parts"), p.Grid("batch"), p.Grid("groups"), p.Grid("queries"), p.GridTiles("members")
		return
	}
	dim, tile, at := "queries", &p.query, kernel.Range{}
	if p.batch = p.Grid("batch"); p.packed {
		p.declare(pieceStarts, "pieces")
		at = p.Grid("pieces")
	}
	if p.group = p.Grid("groups"); p.pass.ofKeys() {
		dim, tile = "keys", &p.key
	} else {
		p.member = p.Grid("members")
	}
	if !p.packed {
		*tile = p.GridTiles(dim)
		return
	}
	p.declare(piece, "piece")
	*tile = p.GridTiles("piece").Shift(p.tensors[pieceStarts].Load(at))
	p.start, p.end = p.declare(sequenceStarts, "pieces").Load(at), p.declare(sequenceEnds, "pieces").Load(at)
	p.owned = tile.Iota().Lt(p.end)
}

// lanes returns the current tile of keys, or else the range along which the current queries differ.
func (p *program) lanes(ofKeys bool) kernel.Range {
	switch {
	case ofKeys:
		return p.key
	case p.pass == partPass:
		return p.member
	}
	return p.query
}

// own returns the program's tile.
func (p *program) own() kernel.Range { return p.lanes(p.pass.ofKeys()) }

// declare returns an operand, which becomes an argument of the kernel at its first use.
func (p *program) declare(o operand, dims ...string) kernel.Tensor {
	if !slices.Contains(p.operands, o) {
		p.operands, p.tensors[o] = append(p.operands, o), p.Tensor(operandNames[o], dims...)
	}
	return p.tensors[o]
}

// place is a tensor with the indices of the current tile.
type place struct {
	kernel.Tensor
	written kernel.Tensor // the same, without the lanes that belong to another sequence
	at      []kernel.Index
}

func (p place) load(last ...kernel.Index) kernel.Value { return p.Load(slices.Concat(p.at, last)...) }

func (p place) store(v kernel.Value, last ...kernel.Index) {
	p.written.Store(v, slices.Concat(p.at, last)...)
}

func rowDims(byKey bool, across ...string) []string {
	if byKey {
		return append([]string{"batch", "groups", "keys"}, across...)
	}
	return append([]string{"batch", "groups", "members", "queries"}, across...)
}

func (p *program) declareRows(o operand, byKey bool, across ...string) place {
	t, at := p.declare(o, rowDims(byKey, across...)...), []kernel.Index{p.batch, p.group, p.member, p.query}
	if byKey {
		at = []kernel.Index{p.batch, p.group, p.key}
	}
	if !p.packed {
		return place{t, t, at}
	}
	return place{t, t.Masked(p.owned), at}
}

func (p *program) perQuery(o operand) place { return p.declareRows(o, false) }

// result returns the program's own rows of an operand.
func (p *program) result(o operand, across ...string) place {
	if p.pass != partPass {
		return p.declareRows(o, p.pass.ofKeys(), across...)
	}
	rows := p.declareRows(o, false, append([]string{"parts"}, across...)...)
	rows.at = append(rows.at, p.part)
	return rows
}

func (p *program) perScore(o operand) place {
	scores := p.declareRows(o, false, "keys")
	scores.at = append(scores.at, p.key)
	return scores
}

// rows is the current tile of a matrix. Unless heads are wide, it has been loaded.
type rows struct {
	place
	operand
	along kernel.Range
	tile  kernel.Value
}

func (p *program) rows(o operand) rows {
	r := rows{place: p.declareRows(o, o.byKey(), o.across()), operand: o, along: p.lanes(o.byKey())}
	if !p.wide {
		r.tile = r.load(p.whole[o.across()])
	}
	return r
}

// dots returns the dot products of the rows of x with those of y.
func (p *program) dots(x, y rows) kernel.Value {
	if !p.wide {
		return p.Dot(x.tile, y.tile, p.whole[x.across()])
	}
	sums := p.Var(p.Number(0).Broadcast(x.along, y.along))
	p.Tiles(x.across(), func(d kernel.Range) { sums.Set(sums.Get().Add(p.Dot(x.load(d), y.load(d), d))) })
	return sums.Get()
}

// columnsOf returns the range over the columns that this launch writes of a result.
func (p *program) columnsOf(result operand) kernel.Range {
	if p.wide {
		return p.whole["columns"]
	}
	return p.whole[result.across()]
}

// sumFor returns a variable of zeros with the shape of a result.
func (p *program) sumFor(result operand) kernel.Var {
	return p.Var(p.Number(0).Broadcast(p.own(), p.columnsOf(result)))
}

// weighted returns the sums of x's rows, each with a weight for each row of the result.
func (p *program) weighted(weights kernel.Value, x rows) kernel.Value {
	if p.wide {
		x.tile = p.declareRows(factorColumns, x.byKey(), "columns").load(p.whole["columns"])
	}
	return p.Dot(weights.CastLike(x.Tensor), x.tile, x.along)
}

func (p *program) storeResult(result operand, v kernel.Value) {
	to := result
	if p.wide {
		to = resultColumns
	}
	p.result(to, result.across()).store(v, p.columnsOf(result))
}

// when runs body if a condition with no lanes holds.
func (p *program) when(condition kernel.Value, body func()) {
	p.LoopBetween("batch", p.Int(0), p.Where(condition, p.Int(1), p.Int(0)), func(kernel.Range) { body() })
}
