package lm

import (
	"context"
	"fmt"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/hub"
	client "github.com/slate/slate/internal/lm/hub"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/lm/tokenizer"
	"github.com/slate/slate/tensor"
)

// Info is what is known of a model without its weights.
type Info struct {
	Type      string // its model_type
	Tokenizer *tokenizer.Tokenizer
	// Context is the length of text that the model was made for. MaxPositions is the most that it can read at all.
	Context, MaxPositions int
	// WeightBytes is the size of its weights once loaded. Each generation needs PositionBytes more for each
	// token of its prompt, and each that it may write. Both are 0 for a family that came from [Register].
	WeightBytes, PositionBytes int64
}

// LoadOption changes how a model is loaded.
type LoadOption func(*loading)

type loading struct {
	device  tensor.Device
	dtype   dtype.DType
	nf4     bool
	hub     []hub.Option
	inspect []func(Info) error
}

// Device puts the model on d, in place of the CPU.
func Device(d tensor.Device) LoadOption { return func(l *loading) { l.device = d } }

// DType sets the type of the weights, which is otherwise float32 however they are stored.
func DType(d dtype.DType) LoadOption { return func(l *loading) { l.dtype = d } }

// NF4 holds the weights of the linear layers, but for the output layer, frozen in 4 bits: see nn.NF4.
// Each is quantized as it is read, so the whole model never exists in more.
func NF4() LoadOption { return func(l *loading) { l.nf4 = true } }

// Hub changes how the model's files are fetched.
func Hub(opts ...hub.Option) LoadOption { return func(l *loading) { l.hub = append(l.hub, opts...) } }

// Inspect shows check the model before any of its weights are downloaded. If that returns an error, so does [Load].
// If the download fails and an older copy serves, check sees that too.
func Inspect(check func(Info) error) LoadOption {
	return func(l *loading) { l.inspect = append(l.inspect, check) }
}

// Load returns the model in a folder or, failing that, on the Hugging Face hub: see package hub. It refuses
// a config or a tokenizer that it cannot follow, and a model that cannot fit, before it downloads any weights.
//
// A LoRA adapter that PEFT or Slate saved is put on its base. Only the adapter is then trained.
func Load(ctx context.Context, name string, opts ...LoadOption) (*Model, error) {
	l := loading{device: tensor.CPU(), dtype: dtype.Float32}
	for _, apply := range opts {
		apply(&l)
	}
	if !l.dtype.IsFloat() {
		return nil, fmt.Errorf("a model's weights cannot be %v: give DType a float type", l.dtype)
	}
	origin, err := model.Find(ctx, client.With(l.hub...), name, l.accept)
	if err != nil {
		return nil, err
	}
	defer origin.Close()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var loaded *model.Loaded
	err = tensor.Run(l.device, func(s *tensor.Scope) (err error) {
		const usualPositions = 1024
		loaded, err = origin.Load(s, min(usualPositions, origin.Config.Context), l.dtype, 0)
		return err
	})
	if err != nil {
		return nil, err
	}
	return (*Model)(loaded), nil
}

func describe(o *model.Origin, d dtype.DType) Info {
	c := o.Config
	return Info{
		Type: c.Type, Tokenizer: (*tokenizer.Tokenizer)(o.Tokenizer), Context: c.Context, MaxPositions: maxPositions(o),
		WeightBytes:   int64(model.WeightBytes(c, d, o.Quantize)),
		PositionBytes: int64(model.PositionBytes(c, d, 1)),
	}
}

func maxPositions(o *model.Origin) int { return min(o.MaxPositions(), model.MaxSequence) }

func (l *loading) accept(o *model.Origin) error {
	if o.Quantize = l.nf4; l.nf4 && model.Projections(o.Config) == nil {
		return fmt.Errorf("NF4 does not know the layers of %s, a registered family: call QuantizeNF4 on nn.Linears of the model", o.Config.Type)
	}
	info := describe(o, l.dtype)
	for _, check := range l.inspect {
		if err := check(info); err != nil {
			return err
		}
	}
	return tensor.Run(l.device, func(s *tensor.Scope) error {
		return model.Fit(s, float64(info.WeightBytes), "the model", "choose a smaller one, another device or bfloat16")
	})
}
