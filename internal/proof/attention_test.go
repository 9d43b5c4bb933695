package proof

import "github.com/slate/slate/tensor"

// attentionOp takes a row as a sequence of heads with one element. It is its own queries, keys, values and bias.
var attentionOp = op{name: "Attention", row: attend, unary: true, once: true, run: func(a, _ *T) *T {
	shape := a.Shape()
	x := a.Unsqueeze(0).Unsqueeze(0).Flatten(0, -2).Unsqueeze(1).Unsqueeze(3)
	return tensor.Attention(x, x, x, tensor.SlidingWindow(2), tensor.SoftCap(1), tensor.AttentionBias(x)).Reshape(shape...)
}}

func attend(row []*number) (mixed []*number) {
	for i, query := range row {
		keys := row[max(i-1, 0):min(i+2, len(row))]
		sum := constant(0)
		for j, weight := range softmax(each(keys, func(key *number) *number { return add(tanh(mul(query, key)), query) })) {
			sum = add(sum, mul(weight, keys[j]))
		}
		mixed = append(mixed, sum)
	}
	return mixed
}
