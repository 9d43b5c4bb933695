package codegen

import (
	"fmt"
	"math"

	"github.com/slate/slate/internal/ir"
)

// combiners names, for each op that reduces, the struct in the prelude that combines two values.
var combiners = map[ir.Op]string{
	ir.OpSum: "Sum", ir.OpMax: "Max", ir.OpMin: "Min", ir.OpArgMax: "ArgMax", ir.OpArgMin: "ArgMin",
	ir.OpTileSum: "Sum", ir.OpTileMax: "Max", ir.OpTileMin: "Min",
	ir.OpSumAlong: "SumAlong", ir.OpMaxAlong: "MaxAlong", ir.OpMinAlong: "MinAlong",
}

func isArg(op ir.Op) bool { return op == ir.OpArgMax || op == ir.OpArgMin }

// identity returns what an op that crosses lanes gives over none, for operands of type t.
func identity(op ir.Op, t ir.Type) string {
	switch combiners[op] {
	case "Max", "ArgMax":
		return literal(t, ir.Number{Float: math.Inf(-1), Int: math.MinInt64})
	case "Min", "ArgMin":
		return literal(t, ir.Number{Float: math.Inf(1), Int: math.MaxInt64})
	}
	return literal(t, ir.Number{})
}

// A thread folds its lanes of one tile into a part, and its parts into a total, which keeps
// long sums accurate. The threads' totals meet once, after the loop.
func part(v ir.Value) string  { return fmt.Sprint("part", v) }
func total(v ir.Value) string { return fmt.Sprint("total", v) }

func (e *emitter) declareAccumulator(name string, in *ir.Instr) {
	t := e.p.At(in.Args[0]).Type
	if isArg(in.Op) {
		e.line("Arg<%s> %s{%s};", valueTypes[t], name, identity(in.Op, t))
	} else {
		e.line("%s %s = %s;", valueTypes[t], name, identity(in.Op, t))
	}
}

func (e *emitter) startFolds(loop *ir.Instr) {
	for _, v := range loop.Body {
		if in := e.p.At(v); in.Op.IsFold() || in.Op == ir.OpCumSum {
			e.declareAccumulator(total(v), in)
		}
	}
}

func (e *emitter) crossLanes(v ir.Value) {
	in := e.p.At(v)
	e.needs["group"] = true
	x, cType := e.use(in.Args[0]), valueTypes[e.p.At(in.Args[0]).Type]
	if in.Op == ir.OpCumSum {
		e.laneArray(cType, variable(v), fmt.Sprintf("%s ? %s : 0", e.hasLane(), x))
		e.endRun()
		e.line("scan(%s, %s, %s);", e.tile(e.run.dim), variable(v), total(v))
		e.names[v] = variable(v) + "[e]"
		return
	}
	if isArg(in.Op) {
		x = fmt.Sprintf("Arg<%s>{%s, %s}", cType, x, e.laneIndex())
	}
	e.declareAccumulator(part(v), in)
	folded := fmt.Sprintf("%s::of(%s, %s)", combiners[in.Op], part(v), x)
	if product := e.p.Product(in.Args[0]); product != nil && product.Type.IsFloat() {
		folded = fmt.Sprintf("fma(%s, %s, %s)", e.use(product.Args[0]), e.use(product.Args[1]), part(v))
	}
	e.eachLane("if (%s) %s = %s;", e.hasLane(), part(v), folded)
	if !in.Op.IsFold() {
		e.endRun()
		e.define(v, fmt.Sprintf("reduce<%s>(%s)", combiners[in.Op], part(v)))
	}
}

func (e *emitter) endTile(loop *ir.Instr) {
	for _, v := range loop.Body {
		if op := e.p.At(v).Op; op.IsFold() {
			e.line("%s = %s::of(%[1]s, %[3]s);", total(v), combiners[op], part(v))
		}
	}
}

func (e *emitter) finishFolds(loop *ir.Instr) {
	for _, v := range loop.Body {
		if op := e.p.At(v).Op; op.IsFold() {
			result := fmt.Sprintf("reduce<%s>(%s)", combiners[op], total(v))
			if isArg(op) {
				result += ".index()"
			}
			e.define(v, result)
		}
	}
}
