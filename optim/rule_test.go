package optim_test

import (
	"errors"
	"fmt"
	"log"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/optim"
	"github.com/slate/slate/tensor"
)

func ExampleNew() {
	lion := optim.Rule{Moments: 1, Apply: func(u optim.Update) {
		m := u.Moments[0]
		direction := m.MulScalar(0.9).Add(u.Grad.MulScalar(0.1)).Sign()
		u.Value.MulScalarInPlace(1 - u.LR*u.WeightDecay).SubInPlace(direction.MulScalar(u.LR))
		m.MulScalarInPlace(0.99).AddInPlace(u.Grad.MulScalar(0.01))
	}}
	err := tensor.Run(tensor.CPU(), func(s *tensor.Scope) error {
		p := tensor.NewParam(tensor.FromSlice(s, []float32{1, -2}))
		opt := optim.New(lion, []*tensor.Param{p}, 0.25)
		err := s.Use(p).Square().Sum().Backward(tensor.OnGrad(opt.Hook(s)))
		fmt.Println(tensor.ToSlice[float32](p.Value(s)))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: [0.75 -1.75]
}

// The rule is that of SGD with momentum. Its numbers are powers of two, so a half type gets the same draws of the same values.
func TestAUsersRuleDoesWhatABuiltInOneDoes(t *testing.T) {
	tensortest.Scopes(t, func(t *testing.T, s *tensor.Scope) {
		for _, d := range []dtype.DType{dtype.Float64, dtype.BFloat16} {
			start := tensor.Randn(s, tensor.NewGenerator(1), dtype.BFloat16, 8, 9).To(d)
			mine, theirs, steps := tensortest.Param(t, start), tensortest.Param(t, start), 0
			rule := optim.Rule{Moments: 1, Apply: func(u optim.Update) {
				steps++
				tensortest.Equal(t, "the update", fmt.Sprint(u.Step, u.Param == mine, u.Value.Shape()), fmt.Sprint(steps, true, []int{8, 9}))
				u.Moments[0].MulScalarInPlace(0.5).AddInPlace(u.Grad.Add(u.Value.MulScalar(u.WeightDecay)))
				u.Value.SubInPlace(u.Moments[0].MulScalar(u.LR))
			}}
			for p, opt := range map[*tensor.Param]*optim.Optimizer{
				mine:   released(t, optim.New(rule, []*tensor.Param{mine}, 0x1p-9, optim.WeightDecay(0.25))),
				theirs: released(t, optim.SGD([]*tensor.Param{theirs}, 0x1p-9, optim.WeightDecay(0.25), optim.Momentum(0.5))),
			} {
				for range 3 {
					tensortest.Must(t, s.Use(p).Sin().Sum().Backward())
					tensortest.Must(t, opt.Step(s))
				}
			}
			tensortest.Same(t, d.String(), mine.Value(s), theirs.Value(s), 1e-12)
			tensortest.Equal(t, "whether it moved", tensor.Item[bool](mine.Value(s).Ne(start).Any()), true)
		}
	})
}

func TestARuleThatFailsMarksItsParams(t *testing.T) {
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		params := []*tensor.Param{param(t, s, 1)}
		setGrad(s, params[0], 1)
		careless := optim.Rule{Apply: func(u optim.Update) { u.Value.SubInPlace(u.Grad); u.Grad.ZeroInPlace() }}
		if err := optim.New(careless, params, 1).Step(s); !errors.Is(err, tensor.ErrReadOnly) || !errors.Is(params[0].Err(), tensor.ErrInvalid) {
			t.Errorf("the step gave %v, and the Param has %v", err, params[0].Err())
		}
		tensortest.Refused(t, s, tensor.ErrArgument, func() { optim.New(optim.Rule{}, params, 1) })
		tensortest.Refused(t, s, tensor.ErrArgument, func() { optim.New(optim.Rule{Moments: -1, Apply: careless.Apply}, params, 1) })
		tensortest.Refused(t, s, tensor.ErrArgument, func() { optim.New(careless, params, 1, optim.Momentum(0.9)) })
	})
}
