package nn_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

type base struct{ Scale *tensor.Param }

type everything struct {
	base
	KVProjection *nn.Linear
	private      nn.RMSNorm
	Renamed      *tensor.Param `slate:"q_proj"`
	Skipped      *tensor.Param `slate:"-"`
	layers       []nn.Layer
	byName       map[string][1]*tensor.Param
	byNumber     map[int]any
	tied         *tensor.Param
	self         *everything
	scope        *tensor.Scope
	data         map[[2]int]any
	events       chan any
}

func TestNamedParams(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		p := func() *tensor.Param { return tensortest.Param(t, tensor.Scalar(s, 1.0)) }
		m := &everything{
			base: base{p()}, KVProjection: &nn.Linear{Weight: p()}, private: nn.RMSNorm{Weight: p()}, Renamed: p(), Skipped: p(),
			byName: map[string][1]*tensor.Param{"b": {p()}, "a": {p()}}, byNumber: map[int]any{-1: base{p()}, 2: "text"},
			scope: s, data: map[[2]int]any{{1, 2}: 3}, events: make(chan any),
		}
		m.layers, m.tied, m.self = []nn.Layer{nil, &nn.Linear{Weight: p(), Bias: p()}, m.KVProjection}, m.Renamed, m
		s.Use(p()) // the scope now leads to a Param that is not the model's
		var got []string
		for _, named := range nn.NamedParams(m) {
			got = append(got, fmt.Sprint(named.Name, named.Aliases))
		}
		want := []string{
			"scale[]", "kv_projection.weight[layers.2.weight]", "private.weight[]", "q_proj[tied]",
			"layers.1.weight[]", "layers.1.bias[]", "by_name.a.0[]", "by_name.b.0[]", "by_number.-1.scale[]",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
		if params := nn.Params(m); len(params) != len(want) || params[2] != m.private.Weight || nn.Params(nil) != nil {
			t.Errorf("Params gives %v", params)
		}
	})
}

func TestParamsWithNoLastingNameAreRefused(t *testing.T) {
	type link struct {
		next *link
		p    *tensor.Param
	}
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		p, q := tensortest.Param(t, tensor.Scalar(s, 1.0)), tensortest.Param(t, tensor.Scalar(s, 1.0))
		deep := &link{p: p}
		for range 1000 {
			deep = &link{next: deep}
		}
		for _, model := range []any{
			deep,
			make(chan *nn.Linear),
			&atomic.Pointer[nn.Linear]{},
			map[*tensor.Param]int{p: 1},
			map[float64]any{1: p},
			&struct{ Value tensor.Param }{},
			struct{ Weight, weight *tensor.Param }{p, q},
		} {
			_ = tensortest.Refused(t, s, tensor.ErrArgument, func() { nn.Params(model) })
		}
	})
}
