package train

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/dtype"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/arch"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/internal/lm/model"
	"github.com/slate/slate/internal/lm/tokenizer"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/internal/testenv"
	"github.com/slate/slate/nn"
	"github.com/slate/slate/tensor"
)

// within trains under a limit of memory, and returns the run with its peak.
func within(t *testing.T, limit int64, o Options) (r *trainer, peak int64, err error) {
	t.Setenv(files.CacheVariable, t.TempDir())
	err = dist.Run(func(g *dist.Group) error {
		o.Group, o.Device = g, tensor.CPU()
		r = &trainer{Options: o, console: console.New(&strings.Builder{})}
		defer func() { tensortest.Must(t, r.close()) }()
		r.modes = []tensor.Option{tensor.MemoryLimit(limit), tensor.ComputeDType(o.Compute)}
		if err := r.prepare(t.Context()); err != nil {
			return err
		}
		return r.explainMemory(tensor.Run(r.Device, func(s *tensor.Scope) error {
			defer func() { peak = s.Stats().PeakBytes }()
			return r.runIn(t.Context(), s)
		}, r.modes...))
	})
	return r, peak, err
}

func oneStep(change func(*Options)) Options {
	o := Options{Recipe: DefaultRecipe("", 1), Compute: dtype.Float32, Accumulate: 1}
	change(&o)
	return o
}

func TestOutOfMemorySaysWhatToLower(t *testing.T) {
	// The preset's weights, gradients and moments take 12.5 MiB, and a step over 53.
	for _, c := range []struct {
		mebibytes int64
		want      string
		foreseen  bool
	}{{5, "smaller model", true}, {20, "lower --batch or --seq", true}, {54, "lower --batch or --seq", false}} {
		_, peak, err := within(t, c.mebibytes<<20, oneStep(func(*Options) {}))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "out of memory on cpu") || !strings.Contains(text, c.want) || c.foreseen != (peak == 0) {
			t.Errorf("%+v: after a peak of %d bytes it says %q", c, peak, text)
		}
	}
}

// A bound above the peak would refuse a run that fits, and one far below it would let the machine fill up first.
func TestTheForeseenMemoryIsALittleUnderThePeak(t *testing.T) {
	testenv.Long(t)
	gpt2 := t.TempDir()
	tensortest.Must(t, tokenizer.Bytes().Save(gpt2))
	c := testenv.Must(arch.Parse([]byte(`{"model_type": "gpt2", "n_embd": 32, "n_layer": 6, "n_head": 4, "n_positions": 128, "vocab_size": 256}`)))
	tensortest.Run(t, tensor.CPU(), func(s *tensor.Scope) {
		m := arch.New(s, c, c.Context, dtype.Float32, nn.Normal(tensor.NewGenerator(1), c.InitStd))
		defer m.Release()
		tensortest.Must(t, model.Save(s, m, gpt2))
	})
	for name, change := range map[string]func(*Options){
		"plain":               func(*Options) {},
		"in parts":            func(o *Options) { o.Accumulate = 3 },
		"checkpointing":       func(o *Options) { o.Checkpointing = true },
		"bfloat16":            func(o *Options) { o.Compute = dtype.BFloat16 },
		"weights":             func(o *Options) { o.Batch, o.Seq = 1, 1 },
		"updates in backward": func(o *Options) { o.Batch, o.Seq, o.Clip = 1, 1, 0 },
		"GPT-2":               func(o *Options) { o.Model, o.Dropout = gpt2, false },
		"GPT-2 with dropout":  func(o *Options) { o.Model = gpt2 },
	} {
		r, peak, err := within(t, 0, oneStep(change))
		tensortest.Must(t, err)
		weights, step := r.leastBytes()
		share := max(weights, step) / float64(peak)
		least := 0.75
		if name == "GPT-2 with dropout" {
			least = 0.5 // the bound counts one copy of the attention weights, and a plan may keep the dropped ones too
		}
		if share > 1 || share < least {
			t.Errorf("%s: %.2f of the peak was foreseen", name, share)
		}
	}
}

func TestFineTuningOnTheCPUSplitsLongSteps(t *testing.T) {
	tensortest.Must(t, dist.Run(func(g *dist.Group) error {
		for _, c := range []struct {
			model            string
			batch, seq, want int
		}{{"", 16, 1024, 1}, {"m", 16, 128, 1}, {"m", 16, 129, 2}, {"m", 16, 1024, 8}, {"m", 16, 700, 8}, {"m", 3, 5000, 3}} {
			r := &trainer{Options: Options{Recipe: Recipe{Model: c.model, Batch: c.batch, Seq: c.seq}, Group: g, Device: tensor.CPU()}}
			if got := r.defaultParts(); got != c.want {
				t.Errorf("%+v runs in %d parts", c, got)
			}
		}
		return nil
	}))
}

func TestUsedLengthCoversEveryTarget(t *testing.T) {
	const seq = 70
	for last, want := range map[int]int{0: 32, 31: 32, 32: 64, 64: 70, 69: 70} {
		batch := data.Batch{Rows: 3, Seq: seq, Targets: make([]int64, 3*seq)}
		for i := range batch.Targets {
			if i != seq+last {
				batch.Targets[i] = data.Ignore
			}
		}
		if got := usedLength(batch); got != want {
			t.Errorf("with the last target at %d it runs %d positions, want %d", last, got, want)
		}
	}
}
