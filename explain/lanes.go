package explain

import (
	"fmt"

	"github.com/slate/slate/internal/units"
)

// The measures of the picture of a Graph, in pixels.
const (
	lanesLeft, lanesTop = 370, 104
	laneWidth           = 44
	rowHeight           = 30
	longestName         = 26 // characters
)

// lanes is the geometry of a Graph: a column for each storage and a row for each step.
type lanes struct {
	Width, Height int
	Lanes         []lane
	Rows          []row
}

type lane struct {
	X, Top, Bottom, Head int
	Name, Tip            string
}

type row struct {
	Y, From, To int
	Name        string
	Step        Step
	Marks       []mark
}

type mark struct {
	X                int
	Class, Text, Tip string
	Saved            bool
}

func laneX(storage int) int { return lanesLeft + laneWidth*storage }

func rowY(step int) int { return lanesTop + rowHeight*(step+1) }

func shortened(name string) string {
	if runes := []rune(name); len(runes) > longestName {
		return string(runes[:longestName-1]) + "…"
	}
	return name
}

func (g *Graph) lanes() *lanes {
	if g == nil {
		return nil
	}
	l := &lanes{Width: laneX(len(g.Storages)) + 2*laneWidth, Height: rowY(len(g.Steps)) + 10}
	for i, s := range g.Storages {
		l.Lanes = append(l.Lanes, lane{
			laneX(i), rowY(s.First), rowY(s.Last), lanesTop - 10,
			shortened(fmt.Sprintf("s%d %s", i, s.Type)), fmt.Sprintf("%s, %s, from %s", s.Type, units.MeasuredBytes(s.Bytes), s.Maker),
		})
	}
	for i, step := range g.Steps {
		r := row{Y: rowY(i), From: l.Width, Name: shortened(step.name()), Step: step}
		for _, a := range step.Accesses {
			m := markOf(a)
			r.From, r.To, r.Marks = min(r.From, m.X), max(r.To, m.X), append(r.Marks, m)
		}
		l.Rows = append(l.Rows, r)
	}
	return l
}

func markOf(a Access) mark {
	m := mark{X: laneX(a.Storage), Saved: a.Saved, Class: "wrote", Text: fmt.Sprint("v", a.After), Tip: fmt.Sprint("writes version ", a.After)}
	switch {
	case a.Copy:
		m.Class, m.Tip = "copy", "copies saved values here, to preserve them"
	case a.Reused:
		m.Class, m.Tip = "reused", "writes a new tensor over dead values"
	case !a.Wrote:
		m.Class, m.Text, m.Tip = "read", "", fmt.Sprint("reads version ", a.Before)
	}
	if a.Saved {
		m.Tip += ", and saves for the backward"
	}
	return m
}
