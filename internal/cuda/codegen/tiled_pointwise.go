package codegen

import (
	"fmt"
	"math"

	"github.com/slate/slate/internal/ir"
)

// pointwise computes the lanes of v, in one arrangement.
func (e *tiledEmitter) pointwise(v ir.Value, a arrangement) {
	in := e.p.At(v)
	for _, arg := range in.Args {
		e.names[arg] = e.element(arg, a)
		if product := e.p.Product(arg); product != nil {
			e.names[product.Args[0]], e.names[product.Args[1]] = e.element(product.Args[0], a), e.element(product.Args[1], a)
		}
	}
	switch {
	case e.t.streamed[v]:
		e.define(v, a, fmt.Sprintf("unstage<%s, %d>(%s, a, b)", elementTypes[e.p.Precision(v)], e.t.lanes[a.rows], e.offsets[v]))
	case in.Op == ir.OpLoad && e.byVectors(in, a):
		e.declare(a.array(v), in.Type, a)
		e.eachRow("load_row", a.array(v), v, a, "")
	case in.Op == ir.OpLoad && e.columnAxis(in, a) >= 0:
		e.loadStrided(v, a)
	case in.Op == ir.OpLoad:
		e.define(v, a, e.load(v, a))
	case in.Op == ir.OpWithin:
		e.within(v, a)
	case in.Op == ir.OpExp && in.Approximate && in.Type == ir.F32 && e.t.strips:
		e.define(v, a, "approx_exp2("+e.inBase2(in.Args[0], a)+")") // beside a product, a subnormal counts for nothing
	case in.Op == ir.OpWhere && in.Type == ir.F32 && e.withinByBits(in.Args[0], a):
		e.define(v, a, fmt.Sprintf("select_bit(%s_bits[a], 1u << b, %s, %s)", a.array(in.Args[0]), e.names[in.Args[1]], e.names[in.Args[2]]))
	case e.drawsByRow(v, a):
		e.draw(v, a)
	case in.Op == ir.OpLt && e.drawsByRow(in.Args[0], a) && !e.p.At(in.Args[1]).Lanes():
		e.line("const Threshold %s_limit(%s);", a.array(v), e.names[in.Args[1]])
		e.define(v, a, fmt.Sprintf("%s_limit.above(%s_bits[a][b])", a.array(v), a.array(in.Args[0])))
	default:
		e.define(v, a, e.expression(v))
	}
}

// within finds whether each element is a lane of its loop's tile, and inside its bounds.
func (e *tiledEmitter) within(v ir.Value, a arrangement) {
	in := e.p.At(v)
	if e.inner[in.Parent] {
		e.define(v, a, "true")
		return
	}
	var limits [2]string
	for i, bound := range in.Args {
		limits[i] = fmt.Sprintf("lanes_before(%s, %s, %s)", e.names[bound], start(in.Parent), e.count(in.Parent))
	}
	if !e.withinByBits(v, a) {
		e.define(v, a, fmt.Sprintf("%s >= %s && %[1]s < %[3]s", a.place(in.Parent), limits[0], limits[1]))
		return
	}
	rows, _ := e.t.held(a)
	e.line("u32 %s_bits[%d];", a.array(v), rows)
	e.line("EACH(a, %d) %s_bits[a] = columns_between(%s, %s);", rows, a.array(v), limits[0], limits[1])
	e.define(v, a, fmt.Sprintf("%s_bits[a] & 1u << b", a.array(v)))
}

// withinByBits reports whether v is an OpWithin that a word of bits holds for each row. That takes fewer instructions than comparisons do.
func (e *tiledEmitter) withinByBits(v ir.Value, a arrangement) bool {
	in := e.p.At(v)
	_, columns := e.t.held(a)
	return in.Op == ir.OpWithin && len(in.Shape) == ir.MaxRank && !e.inner[in.Parent] && e.t.strips && a.columns == in.Parent && columns <= 32
}

// inBase2 returns an exponent times log₂e. That joins any constant factor that it has, and so undoes the ln 2 of Exp2.
func (e *tiledEmitter) inBase2(v ir.Value, a arrangement) string {
	factor := math.Log2E
	if in := e.p.At(v); in.Op == ir.OpMul && e.p.At(in.Args[1]).Op == ir.OpConst {
		if joined := factor * e.p.At(in.Args[1]).Number.Float; math.Abs(joined) <= math.MaxFloat32 {
			v, factor = in.Args[0], joined
		}
	}
	return e.element(v, a) + " * " + literal(ir.F32, ir.Number{Float: factor})
}

// drawsByRow reports whether v is a tile of random float32s whose counters rise evenly along each row, as those of dropout do.
func (e *tiledEmitter) drawsByRow(v ir.Value, a arrangement) bool {
	in := e.p.At(v)
	return in.Op == ir.OpRandom && in.Type == ir.F32 && len(in.Shape) == ir.MaxRank &&
		!e.p.At(in.Args[0]).Lanes() && e.rise(in.Args[1], a) != ""
}

// rise returns by how much an integer rises from one column to the next, or nothing if that may vary along a row.
func (e *tiledEmitter) rise(v ir.Value, a arrangement) string {
	switch in := e.p.At(v); {
	case !in.Shape.Has(a.columns):
		return "0"
	case v == a.columns:
		return "1"
	case in.Op == ir.OpCopy:
		return e.rise(in.Args[0], a)
	case in.Op == ir.OpAdd:
		if x, y := e.rise(in.Args[0], a), e.rise(in.Args[1], a); x != "" && y != "" {
			return fmt.Sprintf("add(i64(%s), i64(%s))", x, y)
		}
	case in.Op == ir.OpMul && !e.p.At(in.Args[1]).Lanes():
		if x := e.rise(in.Args[0], a); x != "" {
			return fmt.Sprintf("mul(%s, %s)", x, e.element(in.Args[1], a))
		}
	}
	return ""
}

// draw computes such a tile, and keeps its bits for comparisons.
func (e *tiledEmitter) draw(v ir.Value, a arrangement) {
	in := e.p.At(v)
	rows, columns := e.t.held(a)
	e.needs["math"], e.needs["draw"] = true, true
	e.line("u32 %s_bits[%d][%d];", a.array(v), rows, columns)
	e.line("EACH(a, %d) EACH(b, 1) draw_row(%s_bits[a], %s, %s, %s);", rows, a.array(v), e.names[in.Args[0]], e.names[in.Args[1]], e.rise(in.Args[1], a))
	e.define(v, a, fmt.Sprintf("(%s_bits[a][b] >> 8) * 0x1p-24f", a.array(v)))
}
