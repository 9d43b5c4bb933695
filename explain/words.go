package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/slate/slate/internal/collect"
	"github.com/slate/slate/internal/units"
)

// grouped returns the form "1,048,576".
func grouped(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

// share returns part as a percentage of whole.
func share[N ~int64](part, whole N) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

func times(n int) string {
	switch n {
	case 1:
		return "once"
	case 2:
		return "twice"
	}
	return grouped(int64(n)) + " times"
}

// list returns the form "a, b and c", and counts the items past the third.
func list[T fmt.Stringer](items []T) string {
	const most = 3
	var names []string
	for _, item := range items[:min(len(items), most)] {
		names = append(names, item.String())
	}
	if len(items) > most {
		names = append(names, fmt.Sprintf("%d more", len(items)-most))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

// printable spells out the characters of a name that a terminal or a parser would act on.
func printable(name string) string {
	var b strings.Builder
	for _, r := range name {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// notes returns what a reader must know before trusting the rest.
func (r *Report) notes() (notes []string) {
	if r.Failure != "" {
		notes = append(notes, "The work failed, and this covers only what came before: "+r.Failure)
	}
	if r.Truncated {
		notes = append(notes, "The recording reached its limit of events. The peak is exact, but the rest covers only the first part. Record a shorter stretch to get advice.")
	}
	if r.OtherScopesBytes > 0 {
		notes = append(notes, fmt.Sprintf("A further %s of Params were made in another root scope. That scope counts them, so they are left out here.", units.MeasuredBytes(r.OtherScopesBytes)))
	}
	return notes
}

// atPeak returns the sample at the peak.
func (r *Report) atPeak() Sample {
	if r.Peak < 0 || r.Peak >= len(r.Timeline) {
		return Sample{}
	}
	return r.Timeline[r.Peak]
}

// when says where in the program the peak came.
func (r *Report) when() string {
	switch at := r.atPeak(); {
	case at.Total() != r.PeakBytes:
		return "after the part that was recorded"
	case r.Peak == 0:
		return "at the start"
	case at.In.Op == "":
		return "between ops"
	default:
		return "in " + at.In.String()
	}
}

// holders says what keeps buffers alive.
func (b Buffers) holders() string {
	var parts []string
	if len(b.SavedBy) > 0 {
		parts = append(parts, "saved by "+list(b.SavedBy))
	}
	if len(b.Handles) > 0 {
		parts = append(parts, "handle open from "+list(b.Handles))
	}
	return strings.Join(parts, "; ")
}

// allReuses returns those that ops asked for and those that were planned, largest first.
func (r *Report) allReuses() []Reuse {
	return collect.LargestFirst(slices.Concat(r.Reuses, r.PlannedReuses), func(r Reuse) int64 { return r.Bytes })
}

// outcome says what an op did for want of a reuse.
func (m Miss) outcome() string {
	if m.Copied {
		return "copied"
	}
	return "allocated"
}
