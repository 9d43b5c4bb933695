package peer

import (
	"cmp"
	"slices"
	"time"
)

// Timer does some work repeats times, and returns how long all of that took.
type Timer func(repeats int) (time.Duration, error)

// Loop times Go code as a script's cases are timed: between two calls of sync, which may be nil.
func Loop(work, sync func() error) Timer {
	if sync == nil {
		sync = func() error { return nil }
	}
	return func(repeats int) (time.Duration, error) {
		err := sync()
		start := time.Now()
		for i := 0; i < repeats && err == nil; i++ {
			err = work()
		}
		if err == nil {
			err = sync()
		}
		return time.Since(start), err
	}
}

// Plan says how to compare. The zero value of a field is its default.
type Plan struct {
	Rounds int           // turns of each side: 7
	Turn   time.Duration // about how long the slower side takes over one turn: 100 ms, and at least one repeat
	Pause  time.Duration // before each turn, for the other side's idle threads to stop spinning: none
}

// Result holds the time of one repeat in each round, for both sides.
type Result struct{ Ours, Theirs []time.Duration }

// Compare warms both sides up and then times them in turns, with the same number of repeats.
func Compare(ours, theirs Timer, plan Plan) (Result, error) {
	timers := [2]Timer{ours, theirs}
	slower := time.Nanosecond
	for _, timer := range timers {
		once, err := warm(timer)
		if err != nil {
			return Result{}, err
		}
		slower = max(slower, once)
	}
	repeats := max(1, int(cmp.Or(plan.Turn, 100*time.Millisecond)/slower))
	var times [2][]time.Duration
	for round := range cmp.Or(plan.Rounds, 7) {
		for _, side := range []int{round % 2, 1 - round%2} {
			time.Sleep(plan.Pause)
			took, err := timers[side](repeats)
			if err != nil {
				return Result{}, err
			}
			times[side] = append(times[side], took/time.Duration(repeats))
		}
	}
	return Result{times[0], times[1]}, nil
}

// warm gets compiling and first allocations out of the way, and returns about how long one repeat takes.
func warm(timer Timer) (time.Duration, error) {
	const measurable = 5 * time.Millisecond
	if _, err := timer(1); err != nil {
		return 0, err
	}
	for repeats := 1; ; repeats *= 4 {
		if took, err := timer(repeats); err != nil || took >= measurable {
			return took / time.Duration(repeats), err
		}
	}
}

// Ratio returns our speed over theirs: the median over the rounds, the lowest and the highest.
func (r Result) Ratio() (middle, low, high float64) {
	ratios := make([]float64, len(r.Ours))
	for i, ours := range r.Ours {
		ratios[i] = float64(r.Theirs[i]) / float64(ours)
	}
	return Median(ratios), slices.Min(ratios), slices.Max(ratios)
}

// Median returns the middle one of values, or the mean of the middle two.
func Median[T time.Duration | float64](values []T) T {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
