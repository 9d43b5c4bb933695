package train

import (
	"fmt"
	"strings"
	"testing"

	"github.com/slate/slate/dist"
	"github.com/slate/slate/internal/files"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/lm/data"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

func TestOutOfMemorySaysWhatToLower(t *testing.T) {
	t.Setenv(files.CacheVariable, t.TempDir())
	// The preset's weights and moments take 9.4 MiB, and a step six times as much.
	for limit, want := range map[int64]string{5 << 20: "smaller model", 12 << 20: "lower --batch or --seq"} {
		err := dist.Run(func(g *dist.Group) error {
			o := Options{Recipe: DefaultRecipe("", 1), Group: g, Device: tensor.CPU(), Accumulate: 1}
			r := &trainer{Options: o, console: console.New(&strings.Builder{})}
			tensortest.Must(t, r.prepare(t.Context()))
			defer func() { tensortest.Must(t, r.corpus.Close()) }()
			return r.explainMemory(tensor.Run(r.Device, func(s *tensor.Scope) error { return r.runIn(t.Context(), s) }, tensor.MemoryLimit(limit)))
		})
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "out of memory on cpu") || !strings.Contains(text, want) {
			t.Errorf("with %d bytes it says %q, want %q", limit, text, want)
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
