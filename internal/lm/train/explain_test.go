package train

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slate/slate/dtype"
	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/lm/console"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// explained returns the options of a short run whose files are in a new folder.
func explained(t *testing.T, d tensor.Device, steps int) Options {
	dir := t.TempDir()
	t.Setenv("SLATE_CACHE", filepath.Join(dir, "cache"))
	o := Options{
		Recipe: DefaultRecipe("", steps), Device: d, Compute: dtype.Float32, Reuse: true, Accumulate: 1,
		Log: filepath.Join(dir, "log.json"), Explain: filepath.Join(dir, "step.json"),
	}
	o.Data, o.Batch, o.Seq = Paths{filepath.Join(dir, "data.txt")}, 2, 16
	tensortest.Must(t, os.WriteFile(o.Data[0], []byte(strings.Repeat("All work and no play. ", 50)), 0o666))
	return o
}

func TestTheReportIsOfASteadyStepOrElseTheLast(t *testing.T) {
	tensortest.Devices(t, func(t *testing.T, d tensor.Device) {
		for steps, shown := range map[int]int{1: 1, 4: steadyStep} {
			o := explained(t, d, steps)
			var out strings.Builder
			tensortest.Must(t, Run(t.Context(), o, console.New(&out)))
			if strings.Count(out.String(), "wrote the report") != 1 || !strings.Contains(out.String(), fmt.Sprintf("report of step %d ", shown)) {
				t.Errorf("a run of %d steps said:\n%s", steps, &out)
			}
			var report explain.Report
			content, err := os.ReadFile(o.Explain)
			tensortest.Must(t, err)
			tensortest.Must(t, json.Unmarshal(content, &report))
			var logged struct {
				Peak int64 `json:"peak_bytes"`
			}
			content, err = os.ReadFile(o.Log)
			tensortest.Must(t, err)
			tensortest.Must(t, json.Unmarshal([]byte(strings.Split(string(content), "\n")[shown-1]), &logged))
			if report.PeakBytes != logged.Peak || report.Timeline[0].Bytes[explain.Weights] == 0 {
				t.Errorf("the report has a peak of %d and starts with %v; the log has %d", report.PeakBytes, report.Timeline[0], logged.Peak)
			}
		}
	})
}

func TestABadPathForTheReportIsFoundBeforeTraining(t *testing.T) {
	o := explained(t, tensor.CPU(), 1)
	dir := filepath.Dir(o.Log)
	o.Out = filepath.Join(dir, "model")
	for name, want := range map[string]string{
		"missing/a.html": "cannot write", "a.png": "no format", "a.dot": "too large",
		"data.txt": "--data", "log.json": "--log", "model/a.html": "inside --out",
	} {
		o.Explain = filepath.Join(dir, name)
		var out strings.Builder
		if err := Run(t.Context(), o, console.New(&out)); err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
			t.Errorf("%s: got error %v and output %q, want %q", name, err, &out, want)
		}
	}
}
