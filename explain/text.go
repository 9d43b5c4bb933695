package explain

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// WriteText writes the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	ms := func(d time.Duration) float64 { return d.Seconds() * 1e3 }
	fmt.Fprintf(&b, "Peak %d bytes on %s. %.2f ms in all, %.2f ms on the device", r.PeakBytes, r.Device, ms(r.Elapsed), ms(r.deviceTime()))
	for _, p := range phases {
		fmt.Fprintf(&b, ", %s %.2f", p, ms(r.deviceTime(p)))
	}
	for _, op := range r.Ops {
		fmt.Fprintf(&b, "\n%10.3f ms %5d×  %s %s", ms(op.Time), op.Calls, op.Op, op.Phase)
		for _, k := range op.Kernels {
			fmt.Fprintf(&b, "\n    %10.3f ms %5d×  %s", ms(k.Time), k.Calls, k.Name)
		}
	}
	_, err := fmt.Fprintln(w, b.String())
	return err
}
