package explain

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/units"
)

// WriteText writes the report for a terminal. It has all but the timeline and the graph.
func (r *Report) WriteText(w io.Writer) error {
	t := text{bufio.NewWriter(w), r}
	t.line("Peak memory on %s: %s (%s bytes), %s", r.Device, units.MeasuredBytes(r.PeakBytes), grouped(r.PeakBytes), r.when())
	at := r.atPeak()
	for _, kind := range kinds {
		t.line("%12s %4.0f%%  %s", units.MeasuredBytes(at.Bytes[kind]), share(at.Bytes[kind], at.Total()), kind)
	}
	for _, note := range r.notes() {
		t.line("Note: %s", note)
	}
	t.advice()
	t.alive()
	t.events()
	t.planning()
	t.time()
	return t.w.Flush()
}

type text struct {
	w *bufio.Writer // which keeps the first error
	*Report
}

func (t text) line(format string, args ...any) {
	fmt.Fprintln(t.w, strings.TrimRight(printable(fmt.Sprintf(format, args...)), " "))
}

func (t text) heading(title string, items int) {
	if items == 0 {
		title += ": none"
	}
	t.line("")
	t.line("%s", title)
}

func (t text) advice() {
	t.heading("Changes that would lower the peak", len(t.Advice))
	for i, a := range t.Advice {
		t.line("  %d. %s: saves %s %s (%s bytes)", i+1, a.Title, a.Bound, units.MeasuredBytes(a.Bytes), grouped(a.Bytes))
		t.line("     %s", a.Text)
	}
}

func (t text) alive() {
	t.heading("Alive at the peak, by the line that made it", len(t.Alive))
	for _, o := range t.Alive {
		t.line("%12s  %s", units.MeasuredBytes(o.Bytes), o.Line)
		for _, b := range o.Buffers {
			facts := slices.DeleteFunc([]string{string(b.Kind), b.holders()}, func(s string) bool { return s == "" })
			t.line("%16s  %d × %s from %s: %s", units.MeasuredBytes(b.Bytes), b.Count, b.Type, b.Maker.name(), strings.Join(facts, ", "))
		}
	}
}

func amount(a Amount) string {
	return fmt.Sprintf("%12s  %d × %s", units.MeasuredBytes(a.Bytes), a.Count, a.Type)
}

func (t text) events() {
	reuses := t.allReuses()
	t.heading("Reused", len(reuses))
	for _, r := range reuses {
		t.line("%s: %s wrote over what %s made", amount(r.Amount), r.By, r.Maker)
	}
	t.heading("Could not be reused", len(t.Misses))
	for _, m := range t.Misses {
		t.line("%s: %s by %s", amount(m.Amount), m.outcome(), m.By)
		for _, o := range m.Obstacles {
			t.line("%14s%s %s", "", o.Why, o.Cure)
		}
	}
	t.heading("Copied to preserve saved values", len(t.Copies))
	if len(t.Copies) > 0 && len(t.Fusions) > 0 {
		t.line("  A copy of a large tensor is deferred, and may be fused away.")
	}
	for _, c := range t.Copies {
		t.line("%s: saved by %s, written by %s", amount(c.Amount), list(c.Savers), c.Writer)
	}
}

func (t text) planning() {
	t.heading("Fused kernels", len(t.Fusions))
	for _, f := range t.Fusions {
		t.line("%12s  %d × %s", units.Duration(f.Time), f.Count, f.byLine())
	}
	for _, l := range t.trafficLists() {
		if t.heading(l.Title, len(l.Items)); len(l.Items) > 0 {
			t.line("  %s", l.About)
		}
		for _, item := range l.Items {
			t.line("%s: %s %s", amount(item.Amount), l.Role, item.By)
		}
	}
	t.heading("Stretches of deferred work, by what ended them", len(t.Stretches))
	for _, s := range t.Stretches {
		t.line("%12s  %s, with %d waiting", times(s.Count), s.ender(), s.Queued)
		t.line("%14s%s %s", "", s.Why, s.Cure)
	}
}

func (t text) time() {
	all := t.deviceTime()
	t.heading(fmt.Sprintf("Time by op, of %s on the device and %s in all", units.Duration(all), units.Duration(t.Elapsed)), len(t.Ops))
	for _, ops := range collect.GroupBy(t.Ops, func(op OpTime) Phase { return op.Phase }) {
		spent := t.deviceTime(ops[0].Phase)
		t.line("%12s %5.1f%%  %s", units.Duration(spent), share(spent, all), ops[0].Phase)
		for _, op := range ops {
			t.line("%16s %5.1f%%  %d × %s", units.Duration(op.Time), share(op.Time, all), op.Calls, op.Op)
			for _, k := range op.Kernels {
				t.line("%20s %5.1f%%  %d × %s", units.Duration(k.Time), share(k.Time, all), k.Calls, k.Name)
			}
		}
	}
}
