package exec_test

import (
	"testing"
	"time"

	"github.com/slate/slate/internal/cpu/exec"
	"github.com/slate/slate/kernel"
)

// BenchmarkKernels is for tuning this package. It reports the best run too, which a busy machine disturbs least.
func BenchmarkKernels(b *testing.B) {
	for _, k := range modelKernels {
		b.Run(k.name, func(b *testing.B) {
			l, d, best := prepare(b, kernel.New(k.name, k.define), k.large...), host(b), time.Hour
			for b.Loop() {
				start := time.Now()
				if err := exec.Run(l, d); err != nil {
					b.Fatal(err)
				}
				best = min(best, time.Since(start))
			}
			b.ReportMetric(float64(best.Microseconds()), "best-µs")
		})
	}
}

func BenchmarkSmallLaunch(b *testing.B) {
	l, d := prepare(b, kernel.New("add", add), 16), host(b)
	b.ReportAllocs()
	for b.Loop() {
		if err := exec.Run(l, d); err != nil {
			b.Fatal(err)
		}
	}
}
