package lm

import (
	"cmp"

	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/lm/savedir"
	"github.com/slate/slate/tensor"
)

// Model is a causal language model with its tokenizer. It comes from [Load], and is safe for use by many goroutines.
type Model model.Loaded

func (m *Model) inner() *model.Loaded { return (*model.Loaded)(m) }

func (m *Model) decoder() *arch.Decoder { return m.inner().Decoder() }

func (m *Model) origin() *model.Origin { return m.inner().Origin() }

// Info describes the model, and has its tokenizer.
func (m *Model) Info() Info { return describe(m.origin(), m.inner().DType()) }

// Logits maps ids, [batch, positions], to the score of each token as the next, [batch, positions, vocabulary].
// It tracks a gradient unless it is called inside Scope.NoGrad.
func (m *Model) Logits(ids *tensor.Tensor) *tensor.Tensor {
	return ids.Scope().Nest(func() *tensor.Tensor { return m.decoder().Logits(m.decoder().Hidden(ids, arch.Pass{})) })
}

// Ignore is the label of a token that is only read, and not learned.
const Ignore = -100

// Example is a sequence to learn from.
type Example struct {
	IDs []int64
	// Labels has, for each id, that id or [Ignore], as in transformers. If it is nil, every token is learned but the first.
	Labels []int64
}

// Loss returns the mean cross-entropy of all the labels of some examples, each predicted from the ids before it in its own example.
// The examples may differ in length: they run end to end, with no padding. The logits never exist whole, and the dropout in the config does not act.
// With no label to learn, the loss is 0.
func (m *Model) Loss(s *tensor.Scope, examples ...Example) *tensor.Tensor {
	var ids, targets []int64
	var pass arch.Pass
	count := 0
	for i, e := range examples {
		if e.Labels == nil {
			e.Labels = e.IDs
		}
		if len(e.Labels) != len(e.IDs) {
			panic(tensor.NewError(tensor.ErrShape, "Loss", "example %d has %d ids, but %d labels", i, len(e.IDs), len(e.Labels)))
		}
		if len(e.IDs) > 1 {
			ids, targets = append(ids, e.IDs[:len(e.IDs)-1]...), append(targets, e.Labels[1:]...)
			pass.Lengths = append(pass.Lengths, len(e.IDs)-1)
		}
	}
	if len(ids) == 0 {
		panic(tensor.NewError(tensor.ErrShape, "Loss", "it needs an example of at least 2 ids"))
	}
	for _, target := range targets {
		if target != Ignore {
			count++
		}
	}
	return m.decoder().PackedLoss(s, ids, targets, max(count, 1), pass)
}

// Save writes the model into a folder that [Load] and transformers read. The folder must be new, empty or an earlier save,
// which is replaced in one step: a kill or a full disk leaves it whole. Any adapter goes beside the weights.
func (m *Model) Save(dir string) error {
	w, err := savedir.Hold(dir)
	if err != nil {
		return err
	}
	defer w.Release()
	if err := w.Claim(); err != nil {
		return err
	}
	return w.Save(func(staging string) error {
		return cmp.Or(m.origin().SaveCompanions(staging), tensor.Run(m.inner().Device(), func(s *tensor.Scope) error { return model.Save(s, m.decoder(), staging) }))
	})
}

// Release frees the weights, without waiting for the collector. A generation that is under way ends with an error.
func (m *Model) Release() { m.decoder().Release() }
