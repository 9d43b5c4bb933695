package device

import "slices"

// Attention is Out = softmax(Scale·Q·Kᵀ)·V, computed without ever storing the scores.
//
// Q is [B, H, L, D], K is [B, G, S, D], V is [B, G, S, E] and Out is [B, H, L, E], all of one
// float type, with stride 1 in the last dimension and any strides in the others. Head h uses
// head h/(H/G) of K and V. No size is 0. The queries are the last L positions: query i is at S-L+i.
//
// A query that sees no key, or whose scores are all -∞, gives zeros and a LogSumExp of -∞, and passes no gradient back.
type Attention struct {
	Q, K, V, Out View
	// LogSumExp is [B, H, L], packed, in float64 for float64 and else in float32. The forward
	// pass writes the natural log of each softmax's denominator there, and the backward reads it.
	LogSumExp View
	Scale     float64
	// SoftCap, unless it is 0, replaces each scaled score x by SoftCap·tanh(x/SoftCap).
	SoftCap float64
	// Bias is added to the scores after that. It is [B, H, L, S], of Q's type or LogSumExp's, with
	// stride 1 in the last dimension. There is none if its Base is 0.
	Bias View

	// Each of these hides some keys from a query.
	Causal       bool  // those after it; L ≤ S
	Window       int   // those that are so many positions away or more, unless it is 0; at most L+S
	KeyLengths   []int // in each row of the batch, those from that position on
	SequenceEnds []int // those of other sequences. It rises strictly to L. B is 1, S is L and there are no KeyLengths
	Mask         View  // those where it is false. It is bool [B, H, L, S] with any strides, or has Base 0

	Dropout Dropout // of the weights, as a tensor of [B, H, L, S]
}

// Dropout zeroes element i of a row-major tensor if number First+i of Seed's stream, as the IR
// draws it for the type of the sums, is below P. It divides the others by 1-P.
type Dropout struct {
	P           float64
	Seed, First int64
}

// Visible returns the keys that a query sees unless Mask hides them. Neither bound falls from one query to the next.
func (a *Attention) Visible(batch, query int) (first, end int) {
	end = a.K.Sizes[2]
	position := query + end - a.Q.Sizes[2]
	if a.KeyLengths != nil {
		end = a.KeyLengths[batch]
	}
	if a.SequenceEnds != nil {
		sequence, _ := slices.BinarySearch(a.SequenceEnds, query+1)
		if end = a.SequenceEnds[sequence]; sequence > 0 {
			first = a.SequenceEnds[sequence-1]
		}
	}
	if a.Causal {
		end = min(end, position+1)
	}
	if a.Window > 0 {
		first, end = max(first, position-a.Window+1), max(0, min(end, position+a.Window))
	}
	return min(first, end), end
}

// CoarseLogSumExp is the size of a LogSumExp beyond which its rounding would show in the weights. A backward
// then finds the largest score and the sum of the weights again, unless a vendor's library runs it.
const CoarseLogSumExp = 256

// AttentionGrads are the gradients of an Attention, each with the shape, type and stride rules
// of its namesake. Out is read. Q, K and V are overwritten, and overlap nothing else.
type AttentionGrads struct {
	Out, Q, K, V View
	// Bias is added to, unless its Base is 0. It has LogSumExp's type, and a stride of 0 in each dimension to sum over.
	Bias View
}
