package train

import (
	"fmt"
	"math"
	"os"
	"slices"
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

// within trains under a budget of memory, and returns the run with its peak.
func within(t *testing.T, limit int64, o Options) (r *trainer, peak int64, err error) {
	t.Setenv(files.CacheVariable, t.TempDir())
	err = dist.Run(func(g *dist.Group) error {
		o.Group, o.Device, o.Memory = g, tensor.CPU(), limit
		r = &trainer{Options: o, console: console.New(&strings.Builder{})}
		defer func() { tensortest.Must(t, r.close()) }()
		if err := r.prepare(t.Context()); err != nil {
			return err
		}
		return r.explainMemory(tensor.Run(r.Device, func(s *tensor.Scope) error {
			defer func() { peak = s.Stats().PeakBytes }()
			return r.runIn(t.Context(), s)
		}, r.modes()...))
	})
	return r, peak, err
}

func oneStep(change func(*Options)) Options {
	o := Options{Recipe: DefaultRecipe("", 1), Compute: dtype.Float32, Accumulate: 1}
	change(&o)
	return o
}

func TestOutOfMemorySaysWhatToLower(t *testing.T) {
	testenv.Unhurried(t)
	// The preset's weights, gradients and moments take 12.5 MiB, and a step over 53.
	for _, c := range []struct {
		kibibytes int64
		want      []string
		foreseen  bool
	}{
		{5 << 10, []string{"the model needs at least", "raise --memory to about", "add --accumulate 16 --lora 16 --quantize nf4 (about", "smaller model"}, true},
		{14 << 10, []string{"a pass over 16 × 128 tokens needs at least", "lower --batch or --seq"}, true},
		{19 << 10, []string{"a pass over 16 × 128 tokens needs about", "add --accumulate 16 (about"}, false},
	} {
		r, peak, err := within(t, c.kibibytes<<10, oneStep(func(*Options) {}))
		if r.log != nil {
			t.Errorf("%+v: the run began", c)
		}
		text := fmt.Sprint(err)
		if !strings.HasPrefix(text, "out of memory on cpu") || c.foreseen != (peak == 0) || slices.ContainsFunc(c.want, func(part string) bool { return !strings.Contains(text, part) }) {
			t.Errorf("%+v: after a peak of %d bytes it says %q", c, peak, text)
		}
	}
}

// A bound above the peak would refuse a run that fits, and a poor estimate would compute too many layers again, or too few.
func TestTheForeseenMemoryIsNearThePeak(t *testing.T) {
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
		"LoRA":                func(o *Options) { o.LoRA = 16 },
		"QLoRA":               func(o *Options) { o.LoRA, o.Quantize, o.Batch, o.Seq = 16, NF4, 1, 1 },
		"8 bits":              func(o *Options) { o.Optimizer, o.Batch, o.Seq, o.Clip = AdamW8bit, 1, 1, 0 },
		"GPT-2":               func(o *Options) { o.Model, o.Dropout = gpt2, false },
		"GPT-2 with dropout":  func(o *Options) { o.Model = gpt2 },
	} {
		r, peak, err := within(t, 0, oneStep(change))
		tensortest.Must(t, err)
		f := r.footprint()
		least, likely := f.least()/float64(peak), f.likely(r.fit.keeping)/float64(peak)
		if t.Logf("%s: %.2f and %.2f", name, least, likely); least > 1 || math.Abs(likely-1) > 0.25 {
			t.Errorf("%s: the bound is %.2f of the peak, and the estimate %.2f", name, least, likely)
		}
	}
}

func TestFineTuningOnTheCPUSplitsLongSteps(t *testing.T) {
	t.Setenv(files.CacheVariable, t.TempDir())
	text, pairs := strings.Repeat("a", 6000), "prompt,completion\n"+strings.Repeat("a", 699)+",b\n"
	tensortest.Must(t, dist.Run(func(g *dist.Group) error {
		for _, c := range []struct {
			model, name, content         string
			batch, seq, accumulate, want int
		}{
			{"", "a.txt", text, 16, 1024, 0, 1}, {"m", "a.txt", text, 16, 128, 0, 1}, {"m", "a.txt", text, 16, 129, 0, 2},
			{"m", "a.txt", text, 16, 700, 0, 8}, {"m", "a.txt", text, 3, 5000, 0, 3}, {"m", "a.txt", text, 16, 1024, 3, 3},
			{"m", "a.csv", pairs, 5, 4096, 0, 3}, {"m", "a.csv", pairs, 2, 4096, 0, 1}, {"m", "a.csv", pairs, 5, 4096, 1, 1},
		} {
			r := &trainer{Options: Options{Recipe: Recipe{Model: c.model, Batch: c.batch, Seq: c.seq}, Accumulate: c.accumulate, Group: g, Device: tensor.CPU()}}
			r.corpus = testenv.Must(data.Prepare(t.Context(), data.Memory(c.name, []byte(c.content)), tokenizer.Bytes(), data.Options{}))
			r.batches = testenv.Must(r.corpus.Batches(data.Plan{Batch: c.batch, Seq: c.seq}))
			if got := testenv.Must(r.survey(0, 1)); got.parts != c.want {
				t.Errorf("%s, %d × %d tokens: it runs as %+v", c.name, c.batch, c.seq, got)
			}
			tensortest.Must(t, r.close())
		}
		return nil
	}))
}

// The rehearsal is for a GPU, but what it must not change is the same anywhere.
func TestARehearsalCoversTheSizesAndLeavesNoGradient(t *testing.T) {
	rows := "prompt,completion\n"
	for _, length := range []int{3, 9, 40, 50, 70} {
		rows += "q," + strings.Repeat("a", length) + "\n"
	}
	o := explained(t, tensor.CPU(), 10)
	o.Data, o.Batch, o.Seq = Paths{o.Data[0] + ".csv"}, 1, 0
	tensortest.Must(t, os.WriteFile(o.Data[0], []byte(rows), 0o666))
	tensortest.Must(t, dist.Run(func(g *dist.Group) error {
		o.Group = g
		r := newTrainer(o, console.New(&strings.Builder{}))
		defer func() { tensortest.Must(t, r.close()) }()
		tensortest.Must(t, r.prepare(t.Context()))
		return tensor.Run(r.Device, func(s *tensor.Scope) error {
			r.s = s
			tensortest.Must(t, r.load(r.length))
			defer r.model.Release()
			r.makeOptimizer()
			defer r.opt.Release()
			before := testenv.Must(r.checksum())
			var ofSizes []data.Batch
			ahead := func() (ofClasses []data.Batch) {
				var err error
				ofClasses, ofSizes, err = r.firstPasses(compiled(testenv.Must(r.kind())))
				tensortest.Must(t, err)
				return ofClasses
			}
			classes := []int{sizeClass(arch.RoundSize(testenv.Must(r.firstRow(0)).Tokens))}
			for _, batch := range ahead() {
				classes = append(classes, sizeClass(arch.RoundSize(batch.Tokens)))
			}
			if slices.Sort(classes); !slices.Equal(classes, []int{32, 64, 96}) {
				t.Errorf("the first step and the rehearsal have the sizes %v", classes)
			}
			peak := s.Stats().PeakBytes
			tensortest.Must(t, r.loadProducts(ofSizes))
			products := s.Stats().PeakBytes - peak
			tensortest.Must(t, r.rehearseSizes())
			if whole := s.Stats().PeakBytes - peak; products == 0 || products > whole*3/4 {
				t.Errorf("the passes that load the products take %d bytes, and whole ones %d", products, whole)
			}
			again := ahead()
			r.fit.keeping = 0
			if other := ahead(); len(again) != 0 || len(other) != 2 {
				t.Errorf("with a full cache it rehearses %d passes, and with checkpoints %d", len(again), len(other))
			}
			if slices.ContainsFunc(r.params, func(p *tensor.Param) bool { return p.Grad(s) != nil }) || testenv.Must(r.checksum()) != before {
				t.Error("the rehearsal left a gradient, or changed the weights")
			}
			return nil
		})
	}))
}

func TestProductsAreLoadedForEachSizeAndKernelsForEachClass(t *testing.T) {
	classes, exact := newSizes(sizeClass), newSizes(func(n int) int { return n })
	for _, c := range []struct {
		tokens, targets   int
		newClass, newSize bool
	}{
		{3992, 2444, true, true}, {4090, 2500, false, false}, {3754, 2500, false, true}, {3754, 2171, false, true},
		{3754, 3754, true, true}, {3800, 3500, false, false}, {4096, 4000, false, true}, {4097, 2500, true, true},
	} {
		batch := data.Batch{Tokens: c.tokens, Count: c.targets}
		if newClass, newSize := classes.add(batch), exact.add(batch); newClass != c.newClass || newSize != c.newSize {
			t.Errorf("%+v: it is of a new class: %v, and of a new size: %v", c, newClass, newSize)
		}
	}
}

// Only a GPU's steps are split so, but the choice is the same anywhere.
func TestAStepIsSplitIntoAsFewPartsAsFit(t *testing.T) {
	t.Setenv(files.CacheVariable, t.TempDir())
	tensortest.Must(t, dist.Run(func(g *dist.Group) error {
		r := newTrainer(oneStep(func(o *Options) { o.Group, o.Device, o.Accumulate, o.LoRA = g, tensor.CPU(), 0, 4 }), console.New(&strings.Builder{}))
		defer func() { tensortest.Must(t, r.close()) }()
		tensortest.Must(t, r.prepare(t.Context()))
		for mebibytes, want := range map[float64]int{64: 1, 16: 2, 7: 8, 3: 1} {
			tensortest.Must(t, r.planMemory())
			r.fit.room = mebibytes * (1 << 20)
			if tensortest.Must(t, r.split()); r.extent.parts != want {
				t.Errorf("within %v MiB a step runs as %+v, in about %v bytes", mebibytes, r.extent, r.footprint().comfortable())
			}
		}
		return nil
	}))
}

func TestAGPUKeepsAttentionWhereItsCopiesTakeNoTime(t *testing.T) {
	for _, c := range []struct {
		preset           string
		rows, length     int
		room, hostRoom   float64 // in GiB
		keeping          int
		attention, waits bool
	}{
		{"llama-3.2-1b", 4, 2048, 80, 100, 16, false, false},
		{"llama-3.2-1b", 4, 2048, 4, 100, 2, true, true},
		{"llama-3.2-1b", 4, 2048, 4, 3, 2, false, true},
		{"llama-3.2-1b", 4, 2048, 4, 0.5, 1, false, false},
		{"llama-3.2-1b", 64, 128, 4, 100, 2, false, true},
		{"smollm2-135m", 16, 1024, 2, 100, 5, false, false},
	} {
		config := testenv.Must(arch.Preset(c.preset))
		r := &trainer{fit: fit{room: c.room * (1 << 30), hostRoom: c.hostRoom * (1 << 30)}}
		f := r.chooseCheckpoints(footprint{
			config: config, adapter: model.NewAdapter(config, usualRank, 0, 0, nil), frozen: dtype.BFloat16, compute: dtype.BFloat16, extent: extent{c.rows, c.rows * c.length, 1},
		})
		if r.fit.keeping != c.keeping || r.fit.attention != c.attention || r.waiting(f) > 0 != c.waits {
			t.Errorf("%+v: it chose %+v, and %v bytes wait", c, r.fit, r.waiting(f))
		}
	}
}
