package conformance

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/slate/slate/tensor"
)

// step is one op of a program, with the attributes of every op. A pointer is nil where the corpus leaves it out.
type step struct {
	Op  string
	In  []string
	Out names

	Seed   []float64
	Retain bool

	Scalar, Min, Max, Scale  *float64
	Dim                      *int
	Dims, Shape, Sizes       []int
	Dim0, Dim1, Dim2         int
	Start, Stop, Step, Index int
	Offset, Diagonal         int
	KeepDim, Causal          bool
	Correction, Eps, Base    float64
	Approximate              string

	Reduction      string
	IgnoreIndex    *int    `json:"ignore_index"`
	LabelSmoothing float64 `json:"label_smoothing"`
	Bias, Weighted bool
}

// names is one name, or a list of them.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*n = names{""}
		return json.Unmarshal(data, &(*n)[0])
	}
	return json.Unmarshal(data, (*[]string)(n))
}

func (st *step) validate(defined []string) error {
	op, known := ops[st.Op]
	switch {
	case !known:
		return fmt.Errorf("unknown op %q", st.Op)
	case len(st.In) < op.least || len(st.In) > op.most:
		return fmt.Errorf("%s cannot take %d operands", st.Op, len(st.In))
	case op.complete != nil && !op.complete(st):
		return fmt.Errorf("an attribute of %s is missing or unknown", st.Op)
	}
	for _, name := range st.In {
		if !slices.Contains(defined, name) {
			return fmt.Errorf("%q is not defined", name)
		}
	}
	for _, name := range st.Out {
		if slices.Contains(defined, name) {
			return fmt.Errorf("%q is defined twice", name)
		}
	}
	return nil
}

type operands []*tensor.Tensor

// optional returns operand i, or nil if there are fewer.
func (in operands) optional(i int) *tensor.Tensor {
	if i < len(in) {
		return in[i]
	}
	return nil
}

// op says how to run a step.
type op struct {
	least, most int // operands
	run         func(st *step, in operands) []*tensor.Tensor
	complete    func(st *step) bool // whether a step has the attributes that run needs; nil if any will do
}

func (o op) given(complete func(st *step) bool) op {
	o.complete = complete
	return o
}

func hasDim(st *step) bool    { return st.Dim != nil }
func hasScalar(st *step) bool { return st.Scalar != nil }

// inPlace is the op whose result is its destination, and so gets no name.
func (o op) inPlace() op {
	run := o.run
	o.run = func(st *step, in operands) []*tensor.Tensor {
		run(st, in)
		return nil
	}
	return o
}

func taking(least, most int, f func(st *step, in operands) *tensor.Tensor) op {
	return op{least: least, most: most, run: func(st *step, in operands) []*tensor.Tensor { return []*tensor.Tensor{f(st, in)} }}
}

func method(f func(st *step, x *tensor.Tensor) *tensor.Tensor) op {
	return taking(1, 1, func(st *step, in operands) *tensor.Tensor { return f(st, in[0]) })
}

func unary(f func(x *tensor.Tensor) *tensor.Tensor) op {
	return method(func(_ *step, x *tensor.Tensor) *tensor.Tensor { return f(x) })
}

func binary(f func(x, y *tensor.Tensor) *tensor.Tensor) op {
	return taking(2, 2, func(_ *step, in operands) *tensor.Tensor { return f(in[0], in[1]) })
}

func alongDim(f func(x *tensor.Tensor, dim int) *tensor.Tensor) op {
	return method(func(st *step, x *tensor.Tensor) *tensor.Tensor { return f(x, *st.Dim) }).given(hasDim)
}

// arithmetic takes a second tensor, or else a scalar.
func arithmetic(f func(x, y *tensor.Tensor) *tensor.Tensor, byScalar func(x *tensor.Tensor, y float64) *tensor.Tensor) op {
	return taking(1, 2, func(st *step, in operands) *tensor.Tensor {
		if hasScalar(st) {
			return byScalar(in[0], *st.Scalar)
		}
		return f(in[0], in[1])
	}).given(func(st *step) bool { return hasScalar(st) == (len(st.In) == 1) })
}

func reduction(drop, keep func(x *tensor.Tensor, dims ...int) *tensor.Tensor) op {
	return method(func(st *step, x *tensor.Tensor) *tensor.Tensor {
		if st.KeepDim {
			return keep(x, st.Dims...)
		}
		return drop(x, st.Dims...)
	})
}
