package optim

import (
	"fmt"
	"math"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/layout"
	"github.com/slate/slate/kernel"
	"github.com/slate/slate/tensor"
)

// AdamW8bit returns [AdamW] with a byte for each moment of an element, on a scale that a block of 256 elements shares.
// It takes the same options.
//
// For a Param of a half type it also keeps four bits of what rounding took from each element, and adds them back at the
// next step. So a weight and its state take 4.53 bytes, where float32 ones take 12 under AdamW. All the state is rounded
// stochastically, so that no change is too small to count. A run still repeats and resumes exactly.
func AdamW8bit(params []*tensor.Param, lr float64, opts ...Option) *Optimizer {
	set := adamWSettings("AdamW8bit", opts)
	return newOptimizer(set.op, adamW8bit{set.adamW}, params, lr, set)
}

// blockSize is how many elements share their scales.
const blockSize = 256

// The places of a Param's state among its Moments.
const (
	// ratiosAt has m/√v, which is about as large for every element: so a small gradient beside a large one keeps its
	// precision, and no rounding of v can make a step too long.
	ratiosAt = iota
	// rootsAt has the fourth root of v, which spans a factor of 255² in the sizes of a block's gradients.
	rootsAt
	// scalesAt has the largest |m/√v| and the largest √v of each block.
	scalesAt
	// remaindersAt has, in one byte, the remainders of two elements half a block apart. A last, short block has a byte for each.
	remaindersAt
)

// The largest magnitude of each kind of code.
const mostRatio, mostRoot, mostRemainder = 127, 255, 7

type adamW8bit struct{ settings *adamW }

func (adamW8bit) moments(d dtype.DType) int {
	if _, half := halfTypes[d]; half {
		return remaindersAt + 1
	}
	return remaindersAt
}

func (adamW8bit) momentBytes(p *tensor.Param, i int) int {
	return [...]int{ratiosAt: p.Numel(), rootsAt: p.Numel(), scalesAt: 8 * p.Numel() / blockSize, remaindersAt: p.Numel() / 2}[i]
}

func (adamW8bit) newMoment(s *tensor.Scope, p *tensor.Param, i int) *tensor.Param {
	switch n := p.Numel(); i {
	case scalesAt:
		return core.NewState(s, dtype.Promote(p.DType(), dtype.Float32), layout.CeilDiv(n, blockSize), 2)
	case remaindersAt:
		return core.NewState(s, dtype.Uint8, n/blockSize*(blockSize/2)+n%blockSize)
	}
	return core.NewState(s, dtype.Uint8, p.Shape()...)
}

func (r adamW8bit) apply(values []*tensor.Tensor, grad *tensor.Tensor, u update) {
	whole := grad.Numel() / blockSize
	r.applyTo(values, grad, u, blocks{count: whole, parts: 2, lanes: blockSize / 2})
	r.applyTo(values, grad, u, blocks{first: whole, count: 1, parts: 1, lanes: grad.Numel() % blockSize})
}

// blocks are some neighbouring blocks, each of which is cut into parts of so many lanes.
type blocks struct{ first, count, parts, lanes int }

func (r adamW8bit) applyTo(values []*tensor.Tensor, grad *tensor.Tensor, u update, b blocks) {
	if b.count*b.lanes == 0 {
		return
	}
	param, state := values[0], values[1:]
	scales := state[scalesAt].View(-1, 2).Narrow(0, b.first, b.count)
	args := []*tensor.Tensor{scales.Select(1, 0), scales.Select(1, 1)}
	for part := range b.parts {
		for _, t := range []*tensor.Tensor{param, state[ratiosAt], state[rootsAt], grad} {
			args = append(args, t.Narrow(0, b.first*blockSize, b.count*b.parts*b.lanes).View(b.count, b.parts, b.lanes).Select(1, part))
		}
	}
	if len(state) > remaindersAt {
		args = append(args, state[remaindersAt].Narrow(0, b.first*blockSize/2, b.count*b.lanes).View(b.count, b.lanes))
	}
	set, n := r.settings, float64(u.step)
	k := adamW8bitKernel(adamW8bitForm{u.dtype, b.parts}).With("eps", set.eps).
		With("beta1", set.beta1).With("rest1", 1-set.beta1).With("beta2", set.beta2).With("rest2", 1-set.beta2).
		With("decay", u.lr*u.decay).With("rate", u.lr/(1-math.Pow(set.beta1, n))).With("unbias", 1/math.Sqrt(1-math.Pow(set.beta2, n))).
		WithInt("seed", u.seed()).WithInt("first", int64(b.first))
	tensor.Launch(k, args...)
}

type adamW8bitForm struct {
	dtype dtype.DType
	parts int
}

// blockPart is the tensors of one part of each block.
type blockPart struct{ param, ratios, roots, grad kernel.Tensor }

// A program makes three passes over its block: for the size of its numbers, for its new scales, and to store.
var adamW8bitKernel = collect.Memo(func(f adamW8bitForm) *kernel.Kernel {
	return kernel.New("adamw_8bit", func(k *kernel.Builder) {
		ratioScales, rootScales := k.Tensor("ratio_scales", "blocks"), k.Tensor("root_scales", "blocks")
		parts := make([]blockPart, f.parts)
		for i := range parts {
			declare := func(name string) kernel.Tensor { return k.Tensor(fmt.Sprint(name, i), "blocks", "lanes") }
			parts[i] = blockPart{declare("param"), declare("ratios"), declare("roots"), declare("grad")}
		}
		_, half := halfTypes[f.dtype]
		var remainders kernel.Tensor
		if half {
			remainders = k.Tensor("remainders", "blocks", "lanes")
		}
		beta1, rest1, beta2, rest2 := k.Scalar("beta1"), k.Scalar("rest1"), k.Scalar("beta2"), k.Scalar("rest2")
		eps, decay, rate, unbias, seed := k.Scalar("eps"), k.Scalar("decay"), k.Scalar("rate"), k.Scalar("unbias"), k.IntScalar("seed")

		b := k.Grid("blocks")
		largest := func(of func(p blockPart, i kernel.Range) kernel.Value, i kernel.Range) kernel.Value {
			most := of(parts[0], i)
			for _, p := range parts[1:] {
				most = most.Maximum(of(p, i))
			}
			return most.Max()
		}
		// The moments are computed in units of the block's size, so that no square leaves the range of its dtype.
		var size kernel.Value
		k.Tiles("lanes", func(i kernel.Range) {
			size = largest(func(p blockPart, i kernel.Range) kernel.Value { return p.grad.Load(b, i).Abs() }, i)
		})
		oldRoot, least := rootScales.Load(b), squaresOf(f.dtype).least()
		size = size.Maximum(oldRoot).Clamp(least, 1/least)
		unit := size.Reciprocal()
		ratioStep, rootStep := ratioScales.Load(b).DivScalar(mostRatio), oldRoot.Mul(unit).DivScalar(mostRoot*mostRoot)
		moments := func(p blockPart, i kernel.Range) (m, root, ratio kernel.Value) {
			g := p.grad.Load(b, i).Mul(unit)
			root = p.roots.Load(b, i).Float().Square().Mul(rootStep)
			m = beta1.Mul(p.ratios.Load(b, i).Float().SubScalar(mostRatio).Mul(ratioStep).Mul(root)).Add(rest1.Mul(g))
			v := beta2.Mul(root.Square()).Add(rest2.Mul(g.Square()))
			inverse := k.Where(v.LtScalar(least), k.Number(0), v.Rsqrt())
			return m, v.Mul(inverse), m.Mul(inverse)
		}

		var topRatio, topRoot kernel.Value
		k.Tiles("lanes", func(i kernel.Range) {
			topRatio = largest(func(p blockPart, i kernel.Range) kernel.Value { _, _, ratio := moments(p, i); return ratio.Abs() }, i)
			topRoot = largest(func(p blockPart, i kernel.Range) kernel.Value { _, root, _ := moments(p, i); return root }, i)
		})
		ratioScales.Store(topRatio, b)
		rootScales.Store(topRoot.Mul(size), b)

		perRatio, perRoot := k.Number(mostRatio).Div(topRatio.MaximumScalar(least)), k.Number(mostRoot*mostRoot).Div(topRoot.MaximumScalar(least))
		start, eps := k.IntScalar("first").Add(b.Iota()).MulScalar(blockSize), eps.Mul(unit)
		k.Tiles("lanes", func(i kernel.Range) {
			var old [2]kernel.Value
			if half {
				old = unpackRemainders(k, remainders.Load(b, i))
			}
			packed := k.Number(0).Float()
			for n, p := range parts {
				m, root, ratio := moments(p, i)
				// One draw serves all three roundings: each takes its digits from another place.
				draw := k.Random(seed, start.Add(i.Iota()).AddScalar(float64(n*blockSize/2)))
				rootDraw := fraction(draw.MulScalar(1 << 8))
				ratioDraw := fraction(draw.MulScalar(1 << 16)).AddScalar(0x1p-9)
				p.roots.Store(root.Mul(perRoot).Sqrt().Add(rootDraw).MinimumScalar(mostRoot).CastLike(p.roots), b, i)
				p.ratios.Store(ratio.Mul(perRatio).AddScalar(mostRatio).Add(ratioDraw).Clamp(0, 2*mostRatio).CastLike(p.ratios), b, i)

				w := p.param.Load(b, i)
				change := k.Where(root.EqScalar(0), root, rate.Mul(m).Div(root.Mul(unbias).Add(eps))).Add(decay.Mul(w))
				if !half {
					p.param.Store(w.Sub(change), b, i)
					continue
				}
				// The small terms meet first, or float32 would lose a change far below the weight's last bit.
				move := old[n].Mul(remainderStep(f.dtype, w)).Sub(change)
				rounded := w.Add(move).CastLike(p.param)
				code := w.Sub(rounded).Add(move).Div(remainderStep(f.dtype, rounded)).Add(draw).Floor().Clamp(-mostRemainder, mostRemainder)
				packed = packed.Add(k.Where(code.LtScalar(0), code.AddScalar(16), code).MulScalar(float64(1 + 15*n)))
				p.param.Store(rounded, b, i)
			}
			if half {
				remainders.Store(packed.CastLike(remainders), b, i)
			}
		})
	})
})

func fraction(x kernel.Value) kernel.Value { return x.Sub(x.Floor()) }

// remainderStep returns the unit of the remainder of w, which has the half type d.
func remainderStep(d dtype.DType, w kernel.Value) kernel.Value {
	half := halfTypes[d]
	return w.Abs().MulScalar(half.roundoff).MaximumScalar(max(half.least/2, 0x1p-120)).MulScalar(1.0 / mostRemainder)
}

// unpackRemainders returns the low and the high four bits of a byte, each in two's complement.
func unpackRemainders(k *kernel.Builder, packed kernel.Value) (codes [2]kernel.Value) {
	low := packed.And(k.Int(15)).Float()
	for n, bits := range []kernel.Value{low, packed.Float().Sub(low).MulScalar(1.0 / 16)} {
		codes[n] = k.Where(bits.GtScalar(mostRemainder), bits.SubScalar(16), bits)
	}
	return codes
}
