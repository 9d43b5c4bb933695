package codegen

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/ir"
)

func (e *tiledEmitter) dot(v ir.Value, own arrangement) {
	in := e.p.At(v)
	e.publish()
	sums, variable := own.array(v), e.p.Accumulator(v, e.t.uses)
	switch {
	case variable != ir.None:
		sums = own.array(variable)
	case len(in.Args) > 2:
		e.define(v, own, e.element(in.Args[2], own))
	case e.tiled.engine == groupEngine && e.t.onTensorCores(in):
		e.declare(sums, in.Type, own)
	default:
		e.define(v, own, "0")
	}
	e.open("")
	if e.t.onTensorCores(in) {
		e.multiplyOnTensorCores(v, sums)
	} else {
		left, right := e.p.Factors(in)
		e.line("plain_product(%s, %s, %s, %s);", sums, e.plainFactor(left, in.Along), e.plainFactor(right, in.Along), e.count(in.Along))
	}
	e.close()
	e.shared.read = true
	if variable == ir.None && (e.t.staged[v] || e.t.plain[v] || slices.ContainsFunc(e.t.needed[v], func(a arrangement) bool { return a != own })) {
		e.finishProducts(len(e.started))
		e.rearrange(v, own)
	}
}

func (e *tiledEmitter) plainFactor(v, along ir.Value) string {
	in := e.p.At(v)
	_, strides := e.t.plainLayout(in.Shape)
	return fmt.Sprintf("Plain<%s, %d, %d>{%s}", valueTypes[in.Type], strides[along], strides[in.Shape.Without(along)[0]], sharedPointer(in.Type, e.plainOffsets[v]))
}

func (e *tiledEmitter) stagedFactor(v, along ir.Value) string {
	rows := e.t.inShared(v).rows
	return fmt.Sprintf("Staged<%d, %t>{%s}", e.t.lanes[rows], rows == along, e.offsets[v])
}

func (e *tiledEmitter) multiplyOnTensorCores(v ir.Value, sums string) {
	in := e.p.At(v)
	left, right := e.p.Factors(in)
	element, depth := elementTypes[e.p.Precision(left)], e.t.lanes[in.Along]
	if e.t.stagesLeft(in) {
		e.line("auto left = %s;", e.stagedFactor(left, in.Along))
	} else {
		a := arrangement{in.Shape[0], in.Along}
		e.filled("factor", e.t.unrounded(left), a, e.unlessFilled(e.t.unrounded(left), a, in.Along, ir.Number{}), "0")
		e.line("auto left = hold<%s>(factor);", element)
	}
	if e.tiled.engine == warpEngine {
		e.line("warp_product<%s, %d>(%s, left, %s);", element, depth, sums, e.stagedFactor(right, in.Along))
		return
	}
	instruction := wgmma{element, e.t.lanes[in.Shape[1]]}
	for _, narrower := range []int{panelWidth, sizeUnit} {
		if instruction.columns > largestTile && instruction.columns%narrower == 0 {
			instruction.columns = narrower
		}
	}
	if !slices.Contains(e.instructions, instruction) {
		e.instructions = append(e.instructions, instruction)
	}
	e.line("start_product<%s, %d>(%s, left, %s, group, %t);", instruction.name(), depth, sums, e.stagedFactor(right, in.Along), len(in.Args) > 2)
	e.fetchAhead()
	if !slices.Contains(e.pipeline.running, v) {
		e.started = append(e.started, started{v, sums})
	}
}

// started is a product that nothing has waited for yet, and the array of its sums.
type started struct {
	dot  ir.Value
	sums string
}

// finishProducts waits for the earliest few of the products that have been started.
func (e *tiledEmitter) finishProducts(count int) {
	if count > 0 {
		e.line("finish_products<%d>();", len(e.started)-count)
	}
	for _, s := range e.started[:count] {
		e.line("pin(%s);", s.sums)
	}
	e.started = e.started[count:]
}

// await waits for the products whose sums an instruction touches. The others run on beside it.
func (e *tiledEmitter) await(in *ir.Instr) {
	for i, s := range slices.Backward(e.started) {
		sums := s.dot
		if variable := e.p.Accumulator(s.dot, e.t.uses); variable != ir.None {
			if sums = variable; in == e.p.At(s.dot+1) {
				continue
			}
		}
		if in.Op.IsLoop() || slices.Contains(slices.Collect(in.Operands), sums) {
			e.finishProducts(i + 1)
			return
		}
	}
}

// wgmma is the instruction that adds to so many columns of 64 rows, for 16 lanes of the sum.
type wgmma struct {
	element string
	columns int
}

func (w wgmma) name() string { return fmt.Sprintf("Wgmma_%s_%d", w.element, w.columns) }

// definition returns a struct with the instruction's two forms. Each names all the registers of its sums.
func (w wgmma) definition() string {
	var numbers, sums []string
	for i := range w.columns / 2 {
		numbers = append(numbers, fmt.Sprint("%", i))
		sums = append(sums, fmt.Sprintf(`"+f"(%s[%d])`, []string{"upper", "lower"}[i/2%2], i/4*2+i%2))
	}
	form := func(operands string, inputs ...string) string {
		places := make([]any, len(inputs)+1)
		for i := range places {
			places[i] = fmt.Sprint("%", len(sums)+i)
		}
		return fmt.Sprintf(`asm volatile("{ .reg .pred p; setp.ne.b32 p, %s, 0; wgmma.mma_async.sync.aligned.m64n%dk16.f32.%s.%[3]s {%s}, %s; }"
      : %s
      : %s, "r"(int(adds)));`, places[len(inputs)], w.columns, w.element, strings.Join(numbers, ", "),
			fmt.Sprintf(operands, places[:len(inputs)]...), strings.Join(sums, ", "), strings.Join(inputs, ", "))
	}
	return fmt.Sprintf(`struct %s {
  static constexpr int N = %d;
  template <int X_DOWN, int Y_DOWN> static __device__ __forceinline__ void staged(float* upper, float* lower, u64 x, u64 y, bool adds) {
    %s
  }
  template <int Y_DOWN> static __device__ __forceinline__ void held(float* upper, float* lower, const u32* x, u64 y, bool adds) {
    %s
  }
};`, w.name(), w.columns,
		form("%s, %s, p, 1, 1, %s, %s", `"l"(x)`, `"l"(y)`, `"n"(X_DOWN)`, `"n"(Y_DOWN)`),
		form("{%s, %s, %s, %s}, %s, p, 1, 1, %s", `"r"(x[0])`, `"r"(x[1])`, `"r"(x[2])`, `"r"(x[3])`, `"l"(y)`, `"n"(Y_DOWN)`))
}
