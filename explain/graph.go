package explain

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/profile"
)

// The largest program that has a Graph.
const (
	maxGraphSteps    = 100
	maxGraphStorages = 48
)

// Graph is what each op did to each storage, for a program of up to 100 ops, counting their
// backwards, and 48 storages. Views, and temporaries that no other op sees, are left out.
type Graph struct {
	Storages []Storage `json:"storages"`
	Steps    []Step    `json:"steps"`
}

// Storage is one allocation, through all its versions and reuses.
type Storage struct {
	Maker Call   `json:"maker"`
	Type  string `json:"type"`
	Bytes int64  `json:"bytes"`
	// First and Last are the steps between which it was allocated. They are -1 and
	// len(Steps) for one that was there before the first step, or after the last.
	First int `json:"first"`
	Last  int `json:"last"`
}

// Step is one op, or the backward of one.
type Step struct {
	Call
	Phase    Phase    `json:"phase"`
	Accesses []Access `json:"accesses"`
}

// Access is what a step did to one storage.
type Access struct {
	Storage int  `json:"storage"` // its index
	Read    bool `json:"read"`
	Wrote   bool `json:"wrote"`
	Saved   bool `json:"saved"`
	Reused  bool `json:"reused"` // it wrote a new tensor over dead values
	Copy    bool `json:"copy"`   // what it wrote is a copy that preserves saved values
	Before  int  `json:"version_before"`
	After   int  `json:"version_after"`
}

func (a *analysis) graph() *Graph {
	if a.Cut || collect.Sum(a.Steps, func(s *profile.Step) int { return len(s.Touches) }) == profile.MaxTouches {
		return nil
	}
	copies := map[*profile.Buffer]bool{}
	for _, c := range a.Copies {
		copies[c.To] = true
	}
	g, places := &Graph{}, map[int]int{}
	var firsts []profile.Tick // of each step
	var buffers []*profile.Buffer
	for _, s := range a.Steps {
		step := Step{Call: a.call(s.Actor), Phase: phases[s.Phase]}
		oldestFirst := collect.LargestFirst(slices.Clone(s.Touches), func(t profile.Touch) profile.Tick { return -t.Buffer.Born })
		for _, uses := range collect.GroupBy(oldestFirst, func(t profile.Touch) int { return t.Buffer.Storage }) {
			b := uses[0].Buffer
			if b.Born > s.First && !uses[len(uses)-1].Outlived {
				continue
			}
			if _, seen := places[b.Storage]; !seen {
				places[b.Storage], buffers = len(buffers), append(buffers, b)
			}
			step.Accesses = append(step.Accesses, access(places[b.Storage], uses, b.Born > s.First, copies[b]))
		}
		if step.Accesses != nil {
			g.Steps, firsts = append(g.Steps, step), append(firsts, s.First)
		}
	}
	if len(g.Steps) == 0 || len(g.Steps) > maxGraphSteps || len(buffers) > maxGraphStorages {
		return nil
	}
	for _, b := range buffers {
		g.Storages = append(g.Storages, a.storage(b, firsts))
	}
	return g
}

func access(storage int, uses []profile.Touch, isNew, isCopy bool) Access {
	a := Access{Storage: storage, Before: uses[0].Before, After: uses[len(uses)-1].After, Reused: len(uses) > 1 && !isNew, Copy: isCopy && isNew}
	for _, use := range uses {
		a.Read, a.Wrote, a.Saved = a.Read || use.Read && !isNew, a.Wrote || use.Wrote, a.Saved || use.Saved
	}
	return a
}

// storage describes the allocation whose first use is b, given the first tick of each step.
func (a *analysis) storage(b *profile.Buffer, firsts []profile.Tick) Storage {
	last := b
	for last.Next != nil {
		last = last.Next
	}
	died := last.Died
	stepAt := func(t profile.Tick) int {
		next, _ := slices.BinarySearch(firsts, t)
		return next - 1
	}
	s := Storage{a.call(b.Maker), typeOf(b), b.Bytes, stepAt(b.Born), stepAt(died)}
	if died == profile.Never {
		s.Last = len(firsts)
	}
	return s
}

var errNoGraph = errors.New("explain: there is a graph only for a program of 1 to 100 ops, counting their backwards, " +
	"and up to 48 storages: record a smaller part")

// WriteDot writes the Graph for Graphviz, with a box for each op and an oval for each version of a storage.
// It is an error if the report has no Graph.
func (r *Report) WriteDot(w io.Writer) error {
	if r.Graph == nil {
		return errNoGraph
	}
	d := dot{w: bufio.NewWriter(w), Graph: r.Graph, latest: map[int]string{}}
	fmt.Fprintln(d.w, "digraph slate {\n  node [fontname=Helvetica, fontsize=10];\n  edge [fontname=Helvetica, fontsize=9];")
	for i, step := range r.Graph.Steps {
		d.step(fmt.Sprint("op", i), step)
	}
	fmt.Fprintln(d.w, "}")
	return d.w.Flush()
}

type dot struct {
	w *bufio.Writer // which keeps the first error
	*Graph
	latest map[int]string // the node of each storage's present values
	values int
}

// A label may hold entities, and escapes that start with a backslash.
var dotEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

func dotLabel(lines ...string) string {
	for i, line := range lines {
		lines[i] = dotEscapes.Replace(printable(line))
	}
	return `"` + strings.Join(lines, `\n`) + `"`
}

func (d *dot) step(op string, step Step) {
	fill := "#dbe7fb"
	if step.Phase != Forward {
		fill = "#fde3d3"
	}
	fmt.Fprintf(d.w, "  %s [shape=box, style=filled, fillcolor=%q, label=%s];\n", op, fill, dotLabel(step.name(), step.Line.String()))
	for _, a := range step.Accesses {
		if a.Read || !a.Wrote {
			if d.latest[a.Storage] == "" {
				d.value(a.Storage, a.Before)
			}
			fmt.Fprintf(d.w, "  %s -> %s%s;\n", d.latest[a.Storage], op, edgeStyle(Access{Saved: a.Saved && !a.Wrote}))
		}
		if a.Wrote {
			fmt.Fprintf(d.w, "  %s -> %s%s;\n", op, d.value(a.Storage, a.After), edgeStyle(a))
		}
	}
}

func (d *dot) value(storage, version int) string {
	d.values++
	d.latest[storage] = fmt.Sprint("value", d.values)
	fmt.Fprintf(d.w, "  %s [label=%s];\n", d.latest[storage], dotLabel(fmt.Sprintf("s%d version %d", storage, version), d.Storages[storage].Type))
	return d.latest[storage]
}

func edgeStyle(a Access) string {
	switch {
	case a.Copy:
		return ` [label=" preserving copy", color="#c2410c"]`
	case a.Reused:
		return ` [label=" reuse", color="#15803d", penwidth=2]`
	case a.Saved:
		return ` [label=" saved", style=dashed]`
	}
	return ""
}
