package attention

import (
	"bytes"
	"math"
	"slices"

	"github.com/slate/slate/internal/cpu/tile"
	"github.com/slate/slate/internal/cpu/vec"
	"github.com/slate/slate/internal/device"
)

// scoreSpace is one worker's memory for what the options do to a block of scores. It has a query to a column.
type scoreSpace struct {
	vectors
	dropoutSpace
	bias, biasRows tile.Matrix
	capped         tile.Matrix // the scores after the soft cap, as fractions of it
	partlyMasked   bool
}

func (p *problem[T]) newScoreSpace(c *bumpAllocator) scoreSpace {
	biased := p.stated.Bias.Base != 0
	return scoreSpace{
		vectors: newVectors(c), dropoutSpace: p.newDropoutSpace(c),
		bias: c.matrixIf(biased, keyBlock, queryBlock), biasRows: c.matrixIf(biased, queryBlock, keyBlock),
		capped: c.matrixIf(p.stated.SoftCap != 0, keyBlock, queryBlock),
	}
}

// sees reads the mask and the bias of count keys for score, and reports false if either hides them all from the block.
func (p *problem[T]) sees(b *block, w *scoreSpace, key, count int) bool {
	if p.stated.Mask.Base != 0 {
		hidden := p.countMasked(b, key, count)
		if w.partlyMasked = hidden > 0; hidden == b.count*count {
			return false
		}
	}
	if p.stated.Bias.Base == 0 {
		return true
	}
	bias, rows := headsOf(&p.stated.Bias), p.Packed(w.biasRows.First, count)
	bias.Matrix, bias.width = bias.From(0, key), count
	p.gatherColumns(b, w.bias, rows, &bias)
	return slices.ContainsFunc(tile.Slice[T](rows.First, b.count*count), func(x T) bool { return !math.IsInf(float64(x), -1) })
}

// countMasked returns how many of the block's scores of count keys the mask hides.
func (p *problem[T]) countMasked(b *block, key, count int) (hidden int) {
	mask := &p.stated.Mask
	var last device.Ptr
	var inLast int
	for i := range b.count {
		if row := p.rowOf(mask, b.group, b.first+i, key); row != last {
			last, inLast = row, countFalse(row, mask.Strides[3], count)
		}
		hidden += inLast
	}
	return hidden
}

func countFalse(first device.Ptr, stride, count int) (found int) {
	if stride == 1 {
		return bytes.Count(tile.Slice[byte](first, count), []byte{0})
	}
	for j := range count {
		if *vec.At[byte](vec.Operand{Ptr: first, Lane: stride}, j) == 0 {
			found++
		}
	}
	return found
}

// score fills scores for count keys from the given one on, with -∞ where a key is hidden. It follows a call of sees.
func (p *problem[T]) score(b *block, w *scoreSpace, scores, keys, queries tile.Matrix, key, count int) {
	p.multiply(scores, keys, queries, count, b.columns, p.k.width, p.dotScale(), 0)
	p.softCap(&w.vectors, scores, w.capped, count, b.columns)
	if p.stated.Bias.Base != 0 {
		w.over(count, b.columns)
		w.apply("add", p.sums(), operand(scores), operand(scores), operand(w.bias))
	}
	if w.partlyMasked {
		p.applyMask(b, scores, key, count)
	}
	if key >= b.visible[b.count-1].first && key+count <= b.visible[0].end {
		return
	}
	first, end := 0, 0 // the queries that see key j, since both bounds rise from query to query
	for j := key; j < key+count; j++ {
		for first < b.count && b.visible[first].end <= j {
			first++
		}
		for end < b.count && b.visible[end].first <= j {
			end++
		}
		hideAllBut(tile.Slice[T](scores.From(j-key, 0).First, b.count), first, end)
	}
}

func hideAllBut[T tile.Float](scores []T, first, end int) {
	fill(scores[:first], T(math.Inf(-1)))
	fill(scores[end:], T(math.Inf(-1)))
}

func (p *problem[T]) applyMask(b *block, scores tile.Matrix, key, count int) {
	mask, all := &p.stated.Mask, tile.Slice[T](scores.First, count*queryBlock)
	choices := [2]T{T(math.Inf(-1))}
	for i := range b.count {
		row := vec.Operand{Ptr: p.rowOf(mask, b.group, b.first+i, key), Lane: mask.Strides[3]}
		for j := range count { // with no branch, which a mask may not let the core predict
			score := &all[j*queryBlock+i]
			choices[1] = *score
			*score = choices[min(*vec.At[byte](row, j), 1)]
		}
	}
}

// dotScale is the factor that softCap expects of the dot products.
func (p *problem[T]) dotScale() float64 {
	if p.stated.SoftCap != 0 {
		return p.stated.Scale / p.stated.SoftCap
	}
	return p.stated.Scale
}

// softCap turns dot products into scores, by way of capped.
func (p *problem[T]) softCap(v *vectors, scores, capped tile.Matrix, rows, columns int) {
	if p.stated.SoftCap == 0 {
		return
	}
	v.over(rows, columns)
	v.apply("tanh", p.sums(), operand(capped), operand(scores))
	v.apply("mul", p.sums(), operand(scores), operand(capped), constant(v, 1, T(p.stated.SoftCap)))
}

// undoSoftCap passes the gradient of the scores back through the soft cap.
func (p *problem[T]) undoSoftCap(b *block, w *scoreSpace, grad tile.Matrix, count int) {
	if p.stated.SoftCap == 0 {
		return
	}
	capped := operand(w.capped)
	w.over(count, b.columns)
	w.apply(vec.NegMulAdd, p.sums(), capped, capped, capped, constant(&w.vectors, 2, T(1)))
	w.apply("mul", p.sums(), operand(grad), operand(grad), capped)
}
