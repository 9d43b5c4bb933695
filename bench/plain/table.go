package main

import (
	"fmt"
	"time"

	"github.com/slate/slate/bench/internal/peer"
)

// line is one line of the table. What Slate is measured beside is PyTorch, unless the work says otherwise.
type line struct{ work, ours, beside, ratio, target, note string }

func (l line) print() {
	fmt.Printf("| %-62s | %11s | %11s | %5s | %-26s | %s |\n", l.work, l.ours, l.beside, l.ratio, l.target, l.note)
}

func printHeading() {
	line{"Work", "Slate", "Beside", "Ratio", "Target", "Notes"}.print()
	line{"---", "---:", "---:", "---:", "---", "---"}.print()
}

// target is a bound on a ratio. The zero value is none.
type target struct{ least, most float64 }

func (t target) judge(ratio float64) string {
	switch {
	case t.least > 0:
		return verdict(fmt.Sprintf("at least %.2f", t.least), ratio >= t.least)
	case t.most > 0:
		return verdict(fmt.Sprintf("at most %.2f", t.most), ratio <= t.most)
	}
	return ""
}

func verdict(goal string, met bool) string {
	if met {
		return goal + ", met"
	}
	return goal + ", MISSED"
}

func memoryLine(work string, ours, beside int64, t target) line {
	ratio := float64(ours) / float64(beside)
	return line{work: work, ours: mib(ours), beside: mib(beside), ratio: fmt.Sprintf("%.2f", ratio), target: t.judge(ratio)}
}

// speedLine has our speed over theirs.
func speedLine(work string, r peer.Result, t target) line {
	ratio, low, high := r.Ratio()
	return line{work, ms(peer.Median(r.Ours)), ms(peer.Median(r.Theirs)), fmt.Sprintf("%.2f", ratio), t.judge(ratio), fmt.Sprintf("turns from %.2f to %.2f", low, high)}
}

// slowdownLine has our time over theirs.
func slowdownLine(work string, r peer.Result, t target) line {
	l := speedLine(work, peer.Result{Ours: r.Theirs, Theirs: r.Ours}, t)
	l.ours, l.beside = l.beside, l.ours
	return l
}

func (l line) noting(note string) line {
	if l.note != "" {
		l.note += "; "
	}
	l.note += note
	return l
}

func mib(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func ms(d time.Duration) string { return fmt.Sprintf("%.2f ms", 1e3*d.Seconds()) }

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
