package peer

import (
	"fmt"
	"io"
	"time"
)

// Table prints results as they come, as a Markdown table.
type Table struct{ out io.Writer }

const rowFormat = "| %-58s | %10s | %10s | %11s | %-14s | %-12s |\n"

// NewTable prints the heading of a table, in which the peer has the given name.
func NewTable(out io.Writer, peer string) Table {
	fmt.Fprintf(out, rowFormat, "Work", "Slate", peer, "Speed ratio", "Spread", "Target")
	fmt.Fprintf(out, rowFormat, "---", "---:", "---:", "---:", "---", "---")
	return Table{out}
}

// Add prints the medians of a result, and whether its ratio reaches target. A target of 0 is none.
func (t Table) Add(work string, r Result, target float64) {
	ratio, low, high := r.Ratio()
	verdict := ""
	switch {
	case target == 0:
	case ratio >= target:
		verdict = fmt.Sprintf("%.2f, met", target)
	default:
		verdict = fmt.Sprintf("%.2f, MISSED", target)
	}
	fmt.Fprintf(t.out, rowFormat, work, brief(Median(r.Ours)), brief(Median(r.Theirs)),
		fmt.Sprintf("%.2f", ratio), fmt.Sprintf("%.2f to %.2f", low, high), verdict)
}

func brief(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	case d >= time.Millisecond:
		return fmt.Sprintf("%.2f ms", 1e3*d.Seconds())
	}
	return fmt.Sprintf("%.2f µs", 1e6*d.Seconds())
}
