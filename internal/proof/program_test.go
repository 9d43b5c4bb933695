package proof

import (
	"errors"
	"flag"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

func TestMain(m *testing.M) {
	flag.Parse() // Thorough reads -short
	checks := "1500"
	if !testenv.Thorough() {
		checks = "200"
	}
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true"}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

func TestProgramsAgreeWithTheModel(t *testing.T) { checkPrograms(t, false) }

// Nearly every stretch of these is new to the planner, which makes them dearer, so there are fewer.
func TestDeferredProgramsMatchTheModel(t *testing.T) {
	checks := flag.Lookup("rapid.checks").Value
	all, _ := strconv.Atoi(checks.String())
	defer func() { _ = checks.Set(strconv.Itoa(all)) }()
	_ = checks.Set(strconv.Itoa(max(all/8, 1))) // it is a number
	checkPrograms(t, true)
}

func checkPrograms(t *testing.T, deferred bool) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		rapid.Check(t, func(t *rapid.T) {
			p := &program{t: t, strict: rapid.Bool().Draw(t, "strict"), deferred: deferred}
			reuse := !p.chance(5)
			opts := []tensor.Option{tensor.Reuse(reuse)}
			if p.strict {
				opts = append(opts, tensor.Strict())
			}
			p.must(tensor.Run(d, p.run, opts...))
			if stats := p.s.Stats(); stats.InUseBytes != 0 || !reuse && stats.ReusedBytes != 0 {
				t.Fatalf("the program ended with %+v", stats)
			}
		})
	})
}

// program is drawn one step at a time, and each step is run on tensors and on the model.
type program struct {
	t           *rapid.T
	s           *tensor.Scope
	strict      bool
	deferred    bool        // all work is, and most steps go unread, so that stretches grow
	pool        []*variable // the open handles
	leaves      []*leaf
	makers      []op
	layerMakers []op
	layers      *layers
	latest      *buffer // the last to get a tracked write
	doomed      bool    // the backward that is running fails at any fragile op

	// What has happened that entitles a backward to refuse.
	wrote, freed, usedOnce, recorded, spoiled bool
}

// variable is a handle with its model.
type variable struct {
	*T
	window
	untracked, readOnly bool
}

// leaf is a tensor with RequireGrad, or a Param.
type leaf struct {
	*variable
	param *tensor.Param
	grad  []float64
}

const side = 3

func (p *program) run(s *tensor.Scope) error {
	p.s, p.makers = s, append(slices.Clone(makers), p.fragile())
	p.layers = newLayers(s)
	p.layerMakers = slices.Concat(layerMakers, p.statefulMakers())
	for _, param := range nn.Params(p.layers) {
		defer param.Release()
	}
	if p.deferred {
		tensortest.Misbehave(s, uint64(p.below(1<<30)))
	}
	for i := range 2 {
		l := &leaf{variable: p.input(i), grad: make([]float64, side*side)}
		if l.isLeaf = true; i == 0 {
			l.RequireGrad()
		} else {
			l.param = tensor.NewParam(l.T)
			defer l.param.Release()
			l.T, l.readOnly = s.Use(l.param), true
		}
		p.leaves = append(p.leaves, l)
		p.keep(l.Transpose(0, 0), l.window, l.variable)
	}
	p.pool = append(p.pool, p.input(2))
	p.steps(2, 30)
	p.differentiate()
	p.join()
	for range 3 {
		p.backward()
		p.compare()
	}
	p.compareStatistics()
	return nil
}

func (p *program) input(n int) *variable {
	numbers := make([]*number, side*side)
	for i := range numbers {
		numbers[i] = constant(1.3 * math.Sin(float64(1+7*i+100*n)))
	}
	return &variable{T: tensor.FromSlice(p.s, valuesOf(numbers), side, side), window: newWindow(numbers, []int{side, side})}
}

func (p *program) steps(depth, most int) {
	kinds := []func(){
		p.view, p.view, p.view, p.compute, p.compute, p.compute, p.reduce, p.product, p.write, p.write, p.write,
		p.writeOutside, p.launch, p.alias, p.update, p.release, p.release, p.backward, p.differentiate, p.layer, p.layer,
		p.differentiate, p.noGrad, p.rotate, p.recurrence, p.gate, p.residual, p.writeOverPart,
	}
	if depth > 0 {
		kinds = append(kinds, func() { p.block(depth - 1) }, func() { p.block(depth - 1) }, func() { p.failedStep(depth - 1) })
	}
	for range 1 + p.below(most) {
		if pick(p, kinds)(); !p.deferred || p.chance(6) {
			p.compare()
		}
	}
}

// compare checks every open handle, and every gradient.
func (p *program) compare() {
	for _, v := range p.pool {
		p.same("values", v.T, valuesOf(v.read()))
		if !slices.Equal(v.Shape(), v.shape) || v.Version() != v.version {
			p.t.Fatalf("shape %v at version %d, want %v at %d", v.Shape(), v.Version(), v.shape, v.version)
		}
	}
	for _, l := range p.leaves {
		p.same("leaf", l.T, valuesOf(l.read()))
		g := p.gradOf(l)
		p.same("gradient", g, l.grad)
		g.Release()
	}
}

func (p *program) gradOf(l *leaf) *T {
	if l.param != nil {
		return l.param.Grad(p.s)
	}
	return l.Grad()
}

// same compares a tensor, which counts as zeros if it is nil.
func (p *program) same(what string, t *T, want []float64) {
	got := make([]float64, len(want))
	if t != nil {
		got = tensor.ToSlice[float64](t)
	}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) <= 1e-6*(1+math.Abs(b)) }) {
		p.t.Fatalf("%s:\n got %.6g\nwant %.6g", what, got, want)
	}
}

func (p *program) must(err error) {
	if err != nil {
		p.t.Fatal(err)
	}
}

// below draws from 0 to n-1. Rapid favours small numbers, which would make most programs dull,
// so its draw is scrambled. Zero stays zero, for shrinking.
func (p *program) below(n int) int {
	return int((rapid.Uint64().Draw(p.t, "draw") * 0x9e3779b97f4a7c15 >> 32) % uint64(n))
}

func (p *program) chance(oneIn int) bool { return p.below(oneIn) == oneIn-1 }

func pick[E any](p *program, list []E) E { return list[p.below(len(list))] }

// pick returns an open handle that fits, or nil. It favours the recent, which makes graphs deep.
func (p *program) pick(fits func(*variable) bool) *variable {
	found := slices.DeleteFunc(slices.Clone(p.pool), func(v *variable) bool { return !fits(v) })
	if len(found) == 0 {
		return nil
	}
	i := max(p.below(len(found)), p.below(len(found)))
	p.t.Logf("uses %d, of shape %v", slices.Index(p.pool, found[i]), found[i].shape)
	return found[i]
}

func (p *program) any() *variable {
	if len(p.pool) == 0 {
		p.pool = append(p.pool, p.input(3))
	}
	return p.pick(func(*variable) bool { return true })
}

func (p *program) source(dest *variable) *variable {
	return p.pick(func(v *variable) bool { return v.broadcastsTo(dest.shape) })
}

// operand returns what an op sees of v, broadcast to shape.
func (v *variable) operand(shape []int) []*number {
	numbers := v.broadcast(shape).read()
	if v.untracked {
		return each(numbers, detach)
	}
	return numbers
}

// keep adds a view of another variable to the pool.
func (p *program) keep(t *T, w window, of *variable) *variable {
	v := &variable{t, w, of.untracked, of.readOnly}
	p.pool = append(p.pool, v)
	return v
}

// result adds a new tensor to the pool.
func (p *program) result(t *T, numbers []*number, shape []int) *variable {
	v := p.keep(t, newWindow(numbers, shape), &variable{})
	v.version = t.Version()
	return v
}

func (p *program) forget(v *variable) {
	p.pool = slices.DeleteFunc(p.pool, func(other *variable) bool { return other == v })
}

// offer returns v's handle, and now and then donates it.
func (p *program) offer(v *variable) *T {
	if !p.chance(3) {
		return v.T
	}
	p.t.Log("donates")
	p.forget(v)
	return v.Donate()
}

// tame reports whether numbers are small enough to go on with, and keep rounding errors small.
func tame(numbers []*number) bool {
	return !slices.ContainsFunc(numbers, func(n *number) bool { return math.Abs(n.value) > 20 })
}

// excused reports whether a backward refused, and fails unless it had the right to.
func (p *program) excused(err error) bool {
	_, modified := errors.AsType[*tensor.ModifiedError](err)
	// What an op saved is called its input or its result. What a recipe reads is preserved even under Strict.
	modified = modified && strings.Contains(err.Error(), "needs its ")
	if modified && p.strict && p.wrote || errors.Is(err, tensor.ErrFreed) && p.freed ||
		errors.Is(err, tensor.ErrNoGradient) && (p.usedOnce && p.recorded || p.spoiled) || errors.Is(err, errPlanned) && p.doomed {
		p.t.Log(err)
		return true
	}
	p.must(err)
	return false
}
