package explain

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/units"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string
)

// The template escapes every name for the place where it stands, so names stay text.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(pageStyle) },
		"size":     units.MeasuredBytes,
		"duration": units.Duration,
		"grouped":  grouped,
		"times":    times,
		"phrases":  phrases,
		"share":    share[int64],
		"spent":    share[time.Duration],
		"class":    func(k Kind) int { return slices.Index(kinds[:], k) },
		"round":    func(x float64) string { return fmt.Sprintf("%.1f", x) },
		"name":     Call.name,
		"calls":    list[Call],
		"holders":  Buffers.holders,
		"outcome":  Miss.outcome,
		"byLine":   Fusion.byLine,
		"ender":    Stretch.ender,
	}).Parse(pageSource))
})

// WriteHTML writes the report as one page, which has no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error {
	p := page{
		Report: r, Notes: r.notes(), When: r.when(), AtPeak: r.atPeak(), Kinds: kinds[:],
		Chart: r.chart(), Lanes: r.Graph.lanes(), DeviceTime: r.deviceTime(),
		AllReuses: r.allReuses(), Traffic: r.trafficLists(), Redone: totalOf(r.Recomputed),
		Reused: totalOf(r.allReuses()), Missed: totalOf(r.Misses), Copied: totalOf(r.Copies),
	}
	for _, phase := range phases {
		if spent := r.deviceTime(phase); spent > 0 {
			p.Phases = append(p.Phases, OpTime{Phase: phase, Time: spent})
		}
	}
	return pageTemplate().Execute(w, p)
}

// page is what the template shows.
type page struct {
	*Report
	Notes                          []string
	When                           string
	AtPeak                         Sample
	Kinds                          []Kind
	Chart                          *chart
	Lanes                          *lanes
	DeviceTime                     time.Duration
	Phases                         []OpTime
	AllReuses                      []Reuse
	Traffic                        []trafficList
	Reused, Missed, Copied, Redone Amount
}

func totalOf[T any, P event[T]](events []T) Amount {
	return Amount{
		Count: collect.Sum(events, func(e T) int { return P(&e).amount().Count }),
		Bytes: collect.Sum(events, func(e T) int64 { return P(&e).amount().Bytes }),
	}
}

// phrase is a piece of a sentence, which is a line of the program or else plain words.
type phrase struct {
	Text   string
	IsLine bool
}

var linePattern = regexp.MustCompile(`\([\w.-]+\.go:\d+\)|[\w.-]+\.go:\d+`)

func phrases(sentence string) (pieces []phrase) {
	for _, line := range linePattern.FindAllString(sentence, -1) {
		var before string
		before, sentence, _ = strings.Cut(sentence, line)
		pieces = append(pieces, phrase{before, false}, phrase{strings.Trim(line, "()"), true})
	}
	return append(pieces, phrase{sentence, false})
}
