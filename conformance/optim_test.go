package conformance

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

// optimCase is a case of optim.jsonl, whose op decides the form of the rest.
type optimCase struct{ runner }

func (c *optimCase) UnmarshalJSON(line []byte) error {
	var header struct{ Op string }
	if err := json.Unmarshal(line, &header); err != nil {
		return err
	}
	switch header.Op {
	case "sgd", "adamw":
		c.runner = new(training)
	case "clip_grad_norm":
		c.runner = new(clipping)
	default:
		return fmt.Errorf("unknown op %q", header.Op)
	}
	return json.Unmarshal(line, c.runner)
}

type training struct {
	Op      string
	Options exact[struct {
		LR, Momentum, Beta1, Beta2, Eps float64
		Nesterov                        bool
		WeightDecay                     float64 `json:"weight_decay"`
	}]
	Params []array
	Grads  [][][]float64 // by step and Param; nil skips the Param
	Want   exact[struct{ Params [][][]float64 }]
}

func (c *training) validate() error {
	want := c.Want.value.Params
	ragged := func(step [][]float64) bool { return len(step) != len(c.Params) }
	if len(c.Params) == 0 || len(want) == 0 || len(want) != len(c.Grads) || slices.ContainsFunc(slices.Concat(want, c.Grads), ragged) {
		return errors.New("grads and want.params must each have an entry for every step and parameter")
	}
	return nil
}

func (c *training) optimizer(params []*tensor.Param) *optim.Optimizer {
	o := c.Options.value
	if c.Op == "adamw" {
		return optim.AdamW(params, o.LR, optim.WeightDecay(o.WeightDecay), optim.Betas(o.Beta1, o.Beta2), optim.Eps(o.Eps))
	}
	opts := []optim.Option{optim.WeightDecay(o.WeightDecay), optim.Momentum(o.Momentum)}
	if o.Nesterov {
		opts = append(opts, optim.Nesterov())
	}
	return optim.SGD(params, o.LR, opts...)
}

func (c *training) run(s *tensor.Scope, m mode) error {
	params := newParams(s, m, c.Params)
	defer releaseAll(params)
	optimizer := c.optimizer(params)
	defer optimizer.Release()
	for t, grads := range c.Grads {
		optimizer.ZeroGrad()
		if err := setGrads(s, m, params, grads); err != nil {
			return err
		}
		if err := optimizer.Step(s); err != nil {
			return err
		}
		for i, p := range params {
			want, value := array{Shape: c.Params[i].Shape, Data: c.Want.value.Params[t][i]}, p.Value(s)
			if err := want.check(fmt.Sprintf("parameter %d after step %d", i, t), value, m); err != nil {
				return err
			}
			value.Release()
		}
	}
	return nil
}

type clipping struct {
	Options exact[struct {
		MaxNorm float64 `json:"max_norm"`
	}]
	Grads []array
	Want  exact[struct {
		Norm  *float64
		Grads [][]float64
	}]
}

func (c *clipping) validate() error {
	want := c.Want.value
	if want.Norm == nil && len(want.Grads) == 0 || want.Grads != nil && len(want.Grads) != len(c.Grads) {
		return errors.New("want must list the norm, or an entry for every gradient")
	}
	return nil
}

func (c *clipping) run(s *tensor.Scope, m mode) error {
	params, grads := newParams(s, m, c.Grads), make([][]float64, len(c.Grads))
	defer releaseAll(params)
	for i, g := range c.Grads {
		grads[i] = g.Data
	}
	if err := setGrads(s, m, params, grads); err != nil {
		return err
	}
	norm, want := optim.ClipGradNorm(s, params, c.Options.value.MaxNorm), c.Want.value
	var failures []error
	if want.Norm != nil {
		failures = append(failures, array{Data: []float64{*want.Norm}}.check("the norm", norm, m))
	}
	for i, data := range want.Grads {
		failures = append(failures, array{Shape: c.Grads[i].Shape, Data: data}.check(fmt.Sprint("gradient ", i), params[i].Grad(s), m))
	}
	return errors.Join(failures...)
}

func newParams(s *tensor.Scope, m mode, values []array) (params []*tensor.Param) {
	for _, value := range values {
		params = append(params, tensor.NewParam(upload(s, m.float, value.Data, value.Shape)))
	}
	return params
}

func releaseAll(params []*tensor.Param) {
	for _, p := range params {
		p.Release()
	}
}

// setGrads gives each Param its gradient as training would, by a backward.
func setGrads(s *tensor.Scope, m mode, params []*tensor.Param, grads [][]float64) error {
	return s.Do(func() error {
		for i, p := range params {
			if grads[i] == nil {
				continue
			}
			seed := upload(s, m.float, grads[i], p.Shape())
			if m.way == releasing {
				seed = seed.Donate()
			}
			if err := s.Use(p).Backward(tensor.Seed(seed)); err != nil {
				return err
			}
		}
		return nil
	})
}
