package explain_test

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/slate/slate/explain"
	"github.com/slate/slate/internal/tensortest"
	"github.com/slate/slate/tensor"
)

// awkward is a name that each format would act on if it were not escaped.
const awkward = `</title><b id="x">&lt;\N"];`

// awkwardReport has something in every part, under a name.
func awkwardReport(t *testing.T, name string) *explain.Report {
	f := squareInto(name, takeSaved)
	return onLeaf(t, tensor.CPU(), func(s *tensor.Scope, x *tensor.Tensor) error {
		hidden := x.Exp().AddScalarInPlace(1)
		return s.Nest(func() *tensor.Tensor { return f.Apply(hidden).Mul(x).Sum() }).Backward()
	})
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var b bytes.Buffer
	tensortest.Must(t, write(&b))
	return b.String()
}

func TestJSONReadsBackAsTheSameReport(t *testing.T) {
	r := awkwardReport(t, awkward)
	var back explain.Report
	tensortest.Must(t, json.Unmarshal([]byte(written(t, r.WriteJSON)), &back))
	if back.Version != 1 || back.Misses[1].By.Op != awkward || written(t, back.WriteHTML) != written(t, r.WriteHTML) {
		t.Errorf("got %+v, want %+v", back, r)
	}
}

func TestDeferredWorkIsInEveryFormatAndItsNamesStayText(t *testing.T) {
	f := squareInto(awkward, takeSaved)
	r := record(t, tensor.CPU(), func(_ *testing.T, s *tensor.Scope) func() error {
		x := batch(s).RequireGrad()
		return func() error { return f.Apply(x.Exp()).Sin().Sum().Backward() }
	})
	r.Recomputed = []explain.Traffic{{By: explain.Call{Op: awkward}}}
	r.Stretches[0].By.Op = awkward
	page, text := written(t, r.WriteHTML), written(t, r.WriteText)
	for _, id := range []string{"fused", "recomputed", "stretches"} {
		_, section, _ := strings.Cut(page, `<section id="`+id)
		if section, _, _ = strings.Cut(section, "</section>"); !strings.Contains(section, "&lt;/title&gt;&lt;b") || strings.Contains(section, "<b id") {
			t.Errorf("the section %s is\n%s", id, section)
		}
	}
	if !strings.Contains(text, "; backward of "+awkward) || !strings.Contains(text, r.Stretches[0].Why) {
		t.Errorf("got\n%s", text)
	}
	var back explain.Report
	if tensortest.Must(t, json.Unmarshal([]byte(written(t, r.WriteJSON)), &back)); written(t, back.WriteHTML) != page {
		t.Errorf("got %+v, want %+v", back, r)
	}
}

func TestTextSpellsOutControlCharacters(t *testing.T) {
	text := written(t, awkwardReport(t, "a\x1b[2J\nb").WriteText)
	if strings.Contains(text, "\x1b") || !strings.Contains(text, `backward of a\x1b[2J\nb (formats_test.go:`) {
		t.Errorf("got\n%s", text)
	}
}

func TestDotKeepsNamesInsideTheirLabels(t *testing.T) {
	dot := written(t, awkwardReport(t, awkward+"\n").WriteDot)
	bare := regexp.MustCompile(`"(\\.|[^"\\\n])*"`).ReplaceAllString(dot, "")
	if strings.ContainsAny(bare, `"<&\`) || !strings.Contains(dot, `</title><b id=\"x\">&amp;lt;\\N\"];\\n`) {
		t.Errorf("got\n%s", dot)
	}
	for _, want := range []string{"version 1", "preserving copy", "reuse", "saved"} {
		if !strings.Contains(dot, want) {
			t.Errorf("no %q in\n%s", want, dot)
		}
	}
}

func TestTheSlicesOfATraceFollowEachOther(t *testing.T) {
	var trace struct {
		TraceEvents []struct {
			Name, Ph string
			Ts, Dur  float64
			Tid      int
		}
	}
	r := record(t, tensor.CPU(), network{rows: 4, width: 8, depth: 2}.program)
	tensortest.Must(t, json.Unmarshal([]byte(written(t, r.WriteTrace)), &trace))
	ends := map[int]float64{}
	var names []string
	for _, e := range trace.TraceEvents {
		if names = append(names, e.Name); e.Ph == "X" {
			if e.Dur < 0 || e.Ts < ends[e.Tid]-1e-6 {
				t.Errorf("%+v starts before %v", e, ends[e.Tid])
			}
			ends[e.Tid] = e.Ts + e.Dur
		}
	}
	for _, want := range []string{"Linear", "backward of Linear", "matmul 4×8×8", "bytes"} {
		if !slices.Contains(names, want) {
			t.Errorf("no event is named %q", want)
		}
	}
}

func TestTheEndingChoosesTheFormat(t *testing.T) {
	r, dir := awkwardReport(t, "f"), t.TempDir()
	for name, start := range map[string]string{
		"a.HTML": "<!doctype", "a.txt": "Peak memory", "a.json": "{\n \"version\"", "a.trace.json": `{"traceEvents"`, "a.dot": "digraph",
	} {
		path := filepath.Join(dir, name)
		tensortest.Must(t, explain.CheckPath(path))
		if _, err := os.Stat(path); err == nil {
			t.Errorf("CheckPath left %s behind", name)
		}
		tensortest.Must(t, r.WriteFile(path))
		tensortest.Must(t, explain.CheckPath(path))
		if content, _ := os.ReadFile(path); !strings.HasPrefix(string(content), start) {
			t.Errorf("%s starts with %.20q, want %q", name, content, start)
		}
	}
	tensortest.Must(t, os.Mkdir(filepath.Join(dir, "folder.html"), 0o755))
	for _, name := range []string{"a.png", "missing/a.html", "folder.html"} {
		if path := filepath.Join(dir, name); explain.CheckPath(path) == nil || r.WriteFile(path) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestAnEmptyRecordingCanBeWritten(t *testing.T) {
	r := record(t, tensor.CPU(), func(*testing.T, *tensor.Scope) func() error { return func() error { return nil } })
	for _, write := range []func(io.Writer) error{r.WriteHTML, r.WriteText, r.WriteJSON, r.WriteTrace} {
		if out := written(t, write); out == "" || strings.Contains(out, "NaN") {
			t.Errorf("got %q", out)
		}
	}
	if r.WriteDot(io.Discard) == nil {
		t.Error("a graph of no ops was written")
	}
}
