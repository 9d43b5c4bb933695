package arch

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/lm/config"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// attention is the causal attention of one layer.
type attention struct {
	nn.Attention
	config   *config.Model `slate:"-"`
	rotation *rotation     `slate:"-"` // nil for none
	layer    int
	scale    float64 // of the scores
	softCap  float64 // 0 for none
}

func (b Builder) attention(rope *config.RoPE, qkv, out *nn.Linear) *attention {
	c := b.c
	a := &attention{
		Attention: nn.Attention{QKV: qkv, Out: out, Heads: c.Heads, KVHeads: c.KVHeads},
		config:    c, rotation: b.rotation(rope), layer: b.layer, scale: 1 / math.Sqrt(float64(c.HeadDim)),
	}
	b.attentions = append(b.attentions, a)
	return a
}

// mix returns the values that each position attends to, which Out has yet to project.
func (a *attention) mix(x *tensor.Tensor, pass Pass) *tensor.Tensor {
	layer, p := a.Attention, pass.Attention(a.layer)
	layer.OutLayer = nn.Func(func(mixed *tensor.Tensor) *tensor.Tensor { return mixed })
	if a.rotation != nil {
		layer.RoPE = a.rotation.covering(x.Scope(), pass.length)
	}
	p.Options = append(p.Options, tensor.Scale(a.scale))
	// A window that hides nothing is left out, except among packed sequences: a later step would have to compile another kernel.
	if window := a.config.Window(a.layer); window > 0 && (window < pass.length || pass.packed != nil) {
		p.Options = append(p.Options, tensor.SlidingWindow(window))
	}
	if a.softCap != 0 {
		p.Options = append(p.Options, tensor.SoftCap(a.softCap))
	}
	if rate := a.config.AttentionDropout; rate > 0 && pass.Dropout != nil {
		p.Options = append(p.Options, tensor.AttentionDropout(rate, pass.Dropout))
	}
	return layer.Apply(x, p)
}

// rotation makes the tables of one RoPE as sequences need them, since those of a whole context may take hundreds of megabytes.
type rotation struct {
	*config.RoPE
	partial bool
	dtype   dtype.DType

	lock sync.Mutex
	made []tables // those outgrown too, which another goroutine may be reading
}

type tables struct {
	*nn.RoPE
	positions int
	long      bool
}

// rotation returns the one that all the layers with this RoPE share.
func (b Builder) rotation(rope *config.RoPE) *rotation {
	if rope == nil {
		return nil
	}
	if i := slices.IndexFunc(b.rotations, func(r *rotation) bool { return r.RoPE == rope }); i >= 0 {
		return b.rotations[i]
	}
	r := &rotation{RoPE: rope, partial: rope.Size < b.c.HeadDim, dtype: b.dtype}
	b.rotations = append(b.rotations, r)
	return r
}

// covering returns the tables for a sequence of some length.
func (r *rotation) covering(s *tensor.Scope, length int) *nn.RoPE {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, t := range r.made {
		if t.positions >= length && t.long == r.IsLong(length) {
			return t.RoPE
		}
	}
	t := tables{positions: length, long: r.IsLong(length)}
	if len(r.made) > 0 {
		t.positions = 1 << bits.Len(uint(length-1))
	}
	t.RoPE = nn.NewScaledRoPE(s, t.positions, r.Frequencies(length), r.Magnitude, nn.DType(r.dtype))
	t.Partial = r.partial
	r.made = append(r.made, t)
	return t.RoPE
}

func (r *rotation) release() {
	r.lock.Lock()
	defer r.lock.Unlock()
	for _, t := range r.made {
		t.Release()
	}
}
