package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/slate/slate/internal/units"
)

// The plot's place in the chart, whose width is 1000.
const (
	plotLeft, plotRight = 70.0, 996.0
	plotTop, plotBottom = 30.0, 250.0
	maxProbes           = 160
)

// chart is the geometry of memory over time. Samples are evenly spaced, so that a short-lived buffer shows.
type chart struct {
	Left, Right, Top, Bottom float64

	Areas  []area // back to front
	Rules  []label
	Phases []band
	Probes []band // invisible, for tooltips
	Peak   label
}

type area struct {
	Class int
	Path  string
}

type label struct {
	X, Y   float64
	Text   string
	Anchor string
}

type band struct {
	X, Width float64
	Text     string
	Class    Phase
}

// scale maps samples and bytes to coordinates.
type scale struct {
	samples int
	bytes   int64
}

func (s scale) x(sample int) float64 {
	return plotLeft + (plotRight-plotLeft)*float64(sample)/float64(s.samples)
}

func (s scale) y(bytes int64) float64 {
	return plotBottom - (plotBottom-plotTop)*share(bytes, s.bytes)/100
}

func (r *Report) chart() *chart {
	peak := r.atPeak().Total()
	if peak == 0 {
		return nil
	}
	s := scale{len(r.Timeline), peak}
	c := &chart{Left: plotLeft, Right: plotRight, Top: plotTop, Bottom: plotBottom}
	for top := range slices.Backward(kinds[:]) {
		c.Areas = append(c.Areas, area{top, s.outline(r.Timeline, kinds[:top+1])})
	}
	step := int64(1)
	for 5*step < peak {
		step *= 2
	}
	for bytes := int64(0); bytes <= peak; bytes += step {
		c.Rules = append(c.Rules, label{X: plotLeft - 8, Y: s.y(bytes), Text: units.MeasuredBytes(bytes)})
	}
	c.Phases, c.Probes = s.phases(r.Timeline), s.probes(r.Timeline)
	c.Peak = label{(s.x(r.Peak) + s.x(r.Peak+1)) / 2, plotTop, "peak " + units.MeasuredBytes(peak), "middle"}
	if r.Truncated {
		c.Peak.Text = "highest so far " + units.MeasuredBytes(peak)
	}
	if c.Peak.X > plotRight-80 {
		c.Peak.Anchor = "end"
	}
	return c
}

// outline returns the path around the sum of some kinds.
func (s scale) outline(samples []Sample, of []Kind) string {
	var path strings.Builder
	fmt.Fprintf(&path, "M%.1f %.1f", plotLeft, plotBottom)
	before := int64(0)
	for i, sample := range samples {
		var bytes int64
		for _, kind := range of {
			bytes += sample.Bytes[kind]
		}
		if bytes != before {
			fmt.Fprintf(&path, "H%.1fV%.1f", s.x(i), s.y(bytes))
		}
		before = bytes
	}
	fmt.Fprintf(&path, "H%.1fV%.1fZ", plotRight, plotBottom)
	return path.String()
}

func (s scale) phases(samples []Sample) (bands []band) {
	const roomForName = 64
	for from, i := 0, 1; i <= len(samples); i++ {
		if phase := samples[from].Phase; i == len(samples) || samples[i].Phase != phase {
			b := band{X: s.x(from), Width: s.x(i) - s.x(from), Class: phase}
			if b.Width > roomForName {
				b.Text = string(phase)
			}
			bands, from = append(bands, b), i
		}
	}
	return bands
}

func (s scale) probes(samples []Sample) (bands []band) {
	from := 0
	for stretch := range slices.Chunk(samples, 1+len(samples)/maxProbes) {
		top := slices.MaxFunc(stretch, func(a, b Sample) int { return int(a.Total() - b.Total()) })
		tip := fmt.Sprintf("%s after %s", units.MeasuredBytes(top.Total()), units.Duration(top.At))
		if top.In.Op != "" {
			tip += ", in " + top.In.String()
		}
		for _, kind := range slices.Backward(kinds[:]) {
			tip += fmt.Sprintf("\n%s: %s", kind, units.MeasuredBytes(top.Bytes[kind]))
		}
		bands = append(bands, band{X: s.x(from), Width: s.x(from+len(stretch)) - s.x(from), Text: tip})
		from += len(stretch)
	}
	return bands
}
