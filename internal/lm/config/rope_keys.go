package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Current transformers has all of RoPE's settings in rope_parameters. Older versions have the base beside
// rope_scaling, which has the rest. The readers here leave both spellings in the config, for a save.
const (
	parametersKey = "rope_parameters"
	scalingKey    = "rope_scaling"
	baseKey       = "rope_theta"
	partialKey    = "partial_rotary_factor"
	originalKey   = "original_max_position_embeddings"
)

// RoPE reads the rotation of whole heads. As in transformers, rope_scaling wins over rope_parameters, and what is inside them over the keys beside them.
func (r *Reader) RoPE(m *Model) *RoPE { return r.onlyRoPE(m, false) }

// PartialRoPE is RoPE as Phi-3 spells it: it may turn part of a head, and LongRoPE has two older names.
func (r *Reader) PartialRoPE(m *Model) *RoPE { return r.onlyRoPE(m, true) }

func (r *Reader) onlyRoPE(m *Model, partial bool) *RoPE {
	key := scalingKey
	if len(r.child(key)) == 0 {
		key = parametersKey
	}
	inner := &Reader{keys: r.child(key)}
	if inner.Has(slidingLayer) {
		r.Reject(key, "this model_type has one RoPE for all its layers")
	} else if inner.Has(fullLayer) {
		inner.keys = inner.child(fullLayer)
	}
	p := r.rope(m, inner, key, baseKey, partial)
	r.respell(p, inner)
	set(r.keys, parametersKey, inner.keys)
	return p
}

// TwoRoPEs reads the rotations of a model whose sliding layers have one of their own.
func (r *Reader) TwoRoPEs(m *Model) (full, sliding *RoPE) {
	const slidingBaseKey = "rope_local_base_freq"
	both := &Reader{keys: r.child(parametersKey)}
	if len(both.keys) > 0 && !both.Has(fullLayer) && !both.Has(slidingLayer) {
		r.Reject(parametersKey, "this model_type needs them under "+fullLayer+" and "+slidingLayer)
	}
	ofFull, ofSliding := &Reader{keys: both.child(fullLayer)}, &Reader{keys: both.child(slidingLayer)}
	r.Fail(both.err)
	maps.Copy(ofFull.keys, r.child(scalingKey))
	full, sliding = r.rope(m, ofFull, "the RoPE of "+fullLayer, baseKey, false), r.rope(m, ofSliding, "the RoPE of "+slidingLayer, slidingBaseKey, false)
	r.respell(full, ofFull)
	set(r.keys, slidingBaseKey, sliding.Base)
	set(r.keys, parametersKey, map[string]object{fullLayer: ofFull.keys, slidingLayer: ofSliding.keys})
	return full, sliding
}

// respell writes a RoPE as older versions of transformers read it.
func (r *Reader) respell(p *RoPE, inner *Reader) {
	set(r.keys, baseKey, p.Base)
	if inner.Has(partialKey) {
		r.keys[partialKey] = inner.keys[partialKey]
	}
	if p.Scaling != Unscaled && len(r.child(scalingKey)) == 0 {
		set(r.keys, scalingKey, inner.keys)
	}
}

// rope reads the settings in inner, which stand at where, and completes them with those that stand beside it.
func (r *Reader) rope(m *Model, inner *Reader, where, outerBase string, partial bool) *RoPE {
	const typeKey, oldTypeKey = "rope_type", "type"
	given := typeKey
	if !inner.Has(typeKey) {
		given = oldTypeKey
	}
	p := &RoPE{Scaling: Scaling(inner.Text(given, string(Unscaled))), Size: r.rotatedSize(m, inner, partial), Magnitude: 1}
	if p.Base = inner.Positive(baseKey, r.Positive(outerBase, 10_000)); p.Base <= 1 {
		r.Fail(fmt.Errorf("%s is %g, but must be above 1", outerBase, p.Base))
	}
	if partial && (p.Scaling == "su" || p.Scaling == YaRN) {
		p.Scaling = LongRoPE
	}
	original := func() int { // the one key where outside wins
		return r.Size(originalKey, inner.Size(originalKey, m.Context, MaxContext), MaxContext)
	}
	switch p.Scaling {
	case Unscaled:
	case Linear:
		p.Factor = inner.Positive("factor", 0)
	case Llama3:
		p.OriginalContext, p.Factor = original(), inner.Positive("factor", 0)
		p.LowTurns, p.HighTurns = inner.Positive("low_freq_factor", 0), inner.Positive("high_freq_factor", 0)
		if p.HighTurns <= p.LowTurns {
			inner.Reject("high_freq_factor", "must be above low_freq_factor")
		}
	case YaRN:
		p.OriginalContext = original()
		p.readYaRN(inner, m.Context)
	case LongRoPE:
		p.OriginalContext = original()
		p.readLongRoPE(inner, m.Context)
	default:
		inner.Reject(given, "Slate supports default, linear, llama3, yarn and longrope")
	}
	if inner.err != nil {
		r.Fail(fmt.Errorf("in %s, %w", where, inner.err))
	}
	set(inner.keys, typeKey, p.Scaling)
	set(inner.keys, baseKey, p.Base)
	return p
}

func (r *Reader) rotatedSize(m *Model, inner *Reader, partial bool) int {
	for _, level := range []*Reader{r, inner} {
		if !partial && level.Number(partialKey, 1, 0, 1) != 1 {
			level.Reject(partialKey, "this model_type rotates whole heads")
		}
	}
	size := int(float64(m.HeadDim) * inner.Number(partialKey, r.Number(partialKey, 1, 0, 1), 0, 1))
	if size < 2 || size%2 != 0 {
		r.Fail(fmt.Errorf("head_dim is %d, of which RoPE turns %d elements, but that must be an even number above 0", m.HeadDim, size))
	}
	return size
}

func (p *RoPE) readYaRN(r *Reader, context int) {
	const most = 1e9
	p.Factor = r.Positive("factor", float64(context)/float64(p.OriginalContext))
	p.LowTurns, p.HighTurns = cmp.Or(r.Number("beta_slow", 0, 0, most), 1), cmp.Or(r.Number("beta_fast", 0, 0, most), 32)
	p.Truncate = r.Flag("truncate", true)
	magnitude := func(mscale float64) float64 { return 1 + 0.1*mscale*math.Log(max(p.Factor, 1)) }
	usual := magnitude(1)
	if over, under := r.Number("mscale", 0, 0, most), r.Number("mscale_all_dim", 0, 0, most); over != 0 && under != 0 {
		usual = magnitude(over) / magnitude(under)
	}
	p.Magnitude = r.Positive("attention_factor", usual)
}

func (p *RoPE) readLongRoPE(r *Reader, context int) {
	factors := func(key string) []float64 {
		list := get[[]float64](r, key, nil, "a list of numbers")
		if len(list) != p.Size/2 || slices.ContainsFunc(list, func(f float64) bool { return f < 1e-9 }) {
			r.Reject(key, fmt.Sprintf("must be %d numbers above 0", p.Size/2))
		}
		return list
	}
	p.ShortFactors, p.LongFactors = factors("short_factor"), factors("long_factor")
	factor := r.Positive("factor", float64(context)/float64(p.OriginalContext))
	p.Magnitude = r.Positive("attention_factor", math.Sqrt(1+math.Log(max(factor, 1))/math.Log(float64(max(p.OriginalContext, 2)))))
}
